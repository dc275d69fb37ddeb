"""CAs run by the openssl command, for certificates and CRLs that are wrong in chosen ways."""

import itertools
import time
from pathlib import Path
from typing import Any, Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import NameOID

from .basics import write
from .lab import Lab
from .pki import PEM, Identity

CA_EXTENSIONS = {"basicConstraints": "critical,CA:TRUE", "keyUsage": "keyCertSign,cRLSign"}


def _with_huge_exponent() -> rsa.RSAPrivateKey:
    """An ordinary key with its two exponents exchanged."""
    old = rsa.generate_private_key(65537, 2048).private_numbers()
    d = old.public_numbers.e
    return rsa.RSAPrivateNumbers(old.p, old.q, d, d, d, old.iqmp,
                                 rsa.RSAPublicNumbers(old.d, old.public_numbers.n)).private_key()


KEYS: dict[str, Any] = {
    "huge exponent": _with_huge_exponent,
    "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "p521": lambda: ec.generate_private_key(ec.SECP521R1()),
    "rsa1024": lambda: rsa.generate_private_key(65537, 1024),
    "rsa2048": lambda: rsa.generate_private_key(65537, 2048),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
}
_serials = itertools.count(0x1000000)


def _date(days: float) -> str:
    return time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() + days * 86400))


class Holder:
    """A key in `.key` and its certificate in `.cert`, which can sign in turn, CA or not.

    `names` are its CNs, `days` its span counted from now, and `options` go to `openssl ca`. Further
    keywords are extensions as in openssl.cnf. Without an issuer it signs itself.
    """

    def __init__(self, lab: Lab, names: str | Sequence[str], issuer: "Holder | None" = None, *,
                 key: str = "p256", days: tuple[float, float] = (-30, 365),
                 options: Sequence[str] = (), **extensions: str) -> None:
        self.lab, self.dir, self.serial = lab, lab.directory("holder"), next(_serials)
        self.names = [names] if isinstance(names, str) else list(names)
        self.cert, self.key = self.dir / "cert.pem", self.dir / "key.pem"
        self._write_request(key)
        write(self.dir / "serial", f"{self.serial:08X}\n")
        self._ca(issuer or self, [], extensions, "-in", "request", "-out", self.cert, "-notext",
                 "-preserveDN", "-extensions", "x", "-startdate", _date(days[0]),
                 "-enddate", _date(days[1]), *([] if issuer else ["-selfsign"]), *options)

    def _write_request(self, kind: str) -> None:
        key = KEYS[kind]()
        write(self.key, key.private_bytes(PEM, serialization.PrivateFormat.PKCS8,
                                          serialization.NoEncryption()), 0o600)
        subject = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Example"),
                             *(x509.NameAttribute(NameOID.COMMON_NAME, cn) for cn in self.names)])
        request = x509.CertificateSigningRequestBuilder(subject).sign(
            key, None if kind == "ed25519" else hashes.SHA256())
        write(self.dir / "request", request.public_bytes(PEM))

    def _ca(self, signer: "Holder", revoked: Sequence[int], extensions: dict[str, str],
            *arguments: Any, numbered: bool = False) -> None:
        until, since = _date(365), _date(-1)
        write(self.dir / "index", "".join(
            f"R\t{until}\t{since}\t{serial:08X}\tunknown\t/CN={serial}\n" for serial in revoked))
        write(self.dir / "openssl.cnf", "\n".join([
            "[ca]", "default_ca = ca", "database = index", "serial = serial", "new_certs_dir = .",
            "default_md = sha256", "policy = policy", "unique_subject = no",
            "crlnumber = number" if numbered else "", "[policy]", "commonName = optional", "[x]",
            *(f"{name} = {value}" for name, value in extensions.items()), ""]))
        self.lab.run(["openssl", "ca", "-batch", "-config", "openssl.cnf", "-cert", signer.cert,
                      "-keyfile", signer.key, *arguments], cwd=self.dir).check()

    def issue(self, names: str | Sequence[str], **options: Any) -> "Holder":
        return Holder(self.lab, names, self, **options)

    def sub_ca(self, name: str, **options: Any) -> "Holder":
        return self.issue(name, **{**CA_EXTENSIONS, **options})

    def crl(self, *revoked: "Holder | int", days: tuple[float, float] = (-1, 30),
            number: int | None = None, options: Sequence[str] = (), **extensions: str) -> bytes:
        write(self.dir / "number", f"{number or 0:04X}\n")
        self._ca(self, [each if isinstance(each, int) else each.serial for each in revoked],
                 extensions, "-gencrl", "-out", "crl", "-crl_lastupdate", _date(days[0]),
                 "-crl_nextupdate", _date(days[1]), *(["-crlexts", "x"] if extensions else []),
                 *options, numbered=number is not None)
        return (self.dir / "crl").read_bytes()

    def identity(self, ca: Path, crl: Path, *sent_along: "Holder") -> Identity:
        """`sent_along` are intermediates, which follow the certificate in its file."""
        cert = write(self.lab.directory("chain") / "cert.pem", bundle(self, *sent_along))
        return Identity(self.names[0] if self.names else "", cert, self.key, ca, crl, self.serial)


def root_ca(lab: Lab, name: str = "Root CA", **options: Any) -> Holder:
    options = {**CA_EXTENSIONS, **options}
    return Holder(lab, name, **options)


def bundle(*holders: Holder) -> bytes:
    return b"".join(holder.cert.read_bytes() for holder in holders)
