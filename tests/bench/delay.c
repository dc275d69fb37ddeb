/*
 * A slow network on one machine: delay WAY MILLISECONDS
 *
 * It makes the TUN device "delayWAY", to which the caller routes 127.WAY.0.0/16. A TCP packet for
 * 127.WAY.x.y reaches 127.1.x.y half of the round trip later, as if from 127.WAY.255.254, and the
 * answer takes the same way back.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"

#define PACKET_MAX 1500
#define IN_FLIGHT_MAX 65536
#define DAEMONS 0x7f010000U
#define HOST_BITS 0xffffU
#define ADMIN_HOST 0xfffeU

struct packet {
    int64_t due_ms;
    size_t length;
    union {
        struct iphdr ip;
        char bytes[PACKET_MAX];
    };
};

/* The update of RFC 1624, for a changed 32-bit word. */
static void adjust(uint16_t *checksum, uint32_t before, uint32_t after)
{
    uint32_t sum = (uint16_t) ~*checksum;
    sum += (~before & 0xffff) + (~before >> 16) + (after & 0xffff) + (after >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    *checksum = (uint16_t) ~(sum + (sum >> 16));
}

static void readdress(struct packet *packet, uint32_t *address, uint32_t to)
{
    struct tcphdr *tcp = (struct tcphdr *)(packet->bytes + (size_t)packet->ip.ihl * 4);
    adjust(&packet->ip.check, *address, htonl(to));
    adjust(&tcp->check, *address, htonl(to));
    *address = htonl(to);
}

static void turn_round(struct packet *packet, uint32_t way)
{
    uint32_t from = ntohl(packet->ip.saddr) & HOST_BITS;
    uint32_t to = ntohl(packet->ip.daddr) & HOST_BITS;
    readdress(packet, &packet->ip.saddr, way | (to == ADMIN_HOST ? from : ADMIN_HOST));
    readdress(packet, &packet->ip.daddr, to == ADMIN_HOST ? INADDR_LOOPBACK : DAEMONS | to);
}

int main(int count, char **words)
{
    if (count != 3)
        errx(2, "usage: delay WAY MILLISECONDS");
    uint32_t way = 0x7f000000U | (uint32_t)strtoul(words[1], NULL, 10) << 16;
    int64_t one_way_ms = strtol(words[2], NULL, 10) / 2;
    struct ifreq device = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(device.ifr_name, sizeof device.ifr_name, "delay%s", words[1]);
    int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (tun < 0 || ioctl(tun, TUNSETIFF, &device) != 0)
        err(1, "/dev/net/tun");

    struct packet *ring = xcalloc(IN_FLIGHT_MAX, sizeof *ring);
    for (size_t first = 0, end = 0;;) {
        struct packet *packet = &ring[end % IN_FLIGHT_MAX];
        for (ssize_t got; (got = read(tun, packet->bytes, PACKET_MAX)) > 0;) {
            if (packet->ip.version != 4 || packet->ip.protocol != IPPROTO_TCP)
                continue;
            packet->length = (size_t)got;
            packet->due_ms = clock_steady_ms() + one_way_ms;
            turn_round(packet, way);
            if (++end - first == IN_FLIGHT_MAX)
                errx(1, "too many packets in flight");
            packet = &ring[end % IN_FLIGHT_MAX];
        }
        for (; first < end && (packet = &ring[first % IN_FLIGHT_MAX])->due_ms <= clock_steady_ms();
             first++)
            if (write(tun, packet->bytes, packet->length) < 0)
                err(1, "cannot pass a packet on");
        int64_t wait_ms = packet->due_ms - clock_steady_ms();
        poll(&(struct pollfd){.fd = tun, .events = POLLIN}, 1,
             first == end ? -1 : (int)(wait_ms > 0 ? wait_ms : 0));
    }
}
