"""The benchmark behind `./dev bench`. docs/performance.md explains the method.

    measure.py  timing, memory and tables
    fleet.py    what every contender has in common, and rouse itself
    peers.py    OpenSSH, NRPE and CFEngine
    floor.c     bare handshakes plus spawning
    mark.c      the command that every contender runs
    relay.py    a slow network
    speed.py, scale.py, idle.py, abuse.py   the parts
"""
