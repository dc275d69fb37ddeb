"""Throwaway CAs, certificates and CRLs, made by a library that shares no code with rouse."""

import functools
import ipaddress
import itertools
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Iterable, Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .basics import write

PEM = serialization.Encoding.PEM
PP_ROLE = "1.3.6.1.4.1.34380.1.1.13"
PP_AUTH_ROLE = "1.3.6.1.4.1.34380.1.3.13"
USAGES = {
    "node": [ExtendedKeyUsageOID.SERVER_AUTH],
    "admin": [ExtendedKeyUsageOID.CLIENT_AUTH],
    "both": [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH],
}


@dataclass
class Identity:
    """The four files of a [tls] section."""
    name: str
    cert: Path
    key: Path
    ca: Path
    crl: Path
    serial: int = 0

    def tls(self) -> dict[str, Any]:
        return {"ca": self.ca, "cert": self.cert, "key": self.key, "crl": self.crl}


@functools.cache
def _rsa_key(bits: int, _owner: str) -> rsa.RSAPrivateKey:
    """RSA keys take seconds to make, so all leaves of one role share one."""
    return rsa.generate_private_key(65537, bits)


def _make_key(kind: str, owner: str) -> Any:
    if kind == "p256":
        return ec.generate_private_key(ec.SECP256R1())
    return _rsa_key(int(kind.removeprefix("rsa")), owner)


def _in_days(days: float) -> datetime:
    return datetime.utcnow() + timedelta(days=days)


def _alt_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.UniformResourceIdentifier(name) if "#" in name else x509.DNSName(name)


def _key_usage(ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True, key_encipherment=not ca, key_cert_sign=ca, crl_sign=ca,
        content_commitment=False, data_encipherment=False, key_agreement=False,
        encipher_only=False, decipher_only=False)


class CA:
    """A CA in `directory`, with its bundle at `.cert` and its CRLs at `.crl`.

    `key` is "p256", "rsa2048" or "rsa4096", for the CA and by default for what it issues. With a
    `parent` it is an intermediate, and both files hold the whole chain, as Puppet's do.
    """

    def __init__(self, directory: Path, name: str = "Test CA", key: str = "p256",
                 parent: "CA | None" = None) -> None:
        self.dir, self.name, self.key_kind, self.parent = directory, name, key, parent
        self.cert, self.crl = directory / "ca.pem", directory / "crl.pem"
        self.key = _make_key(key, name)
        self.subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self.revoked: set[int] = set()
        self._crl_numbers = itertools.count(1)
        self._issued = itertools.count(1)
        signer = parent or self
        certificate = signer._sign(self.subject, self.key.public_key(), (-30, 3650), True, [])
        self.serial = certificate.serial_number
        write(self.cert,
              certificate.public_bytes(PEM) + (parent.cert.read_bytes() if parent else b""))
        self.write_crl()

    def _sign(self, subject: x509.Name, public_key: Any, days: tuple[float, float], ca: bool,
              extensions: Iterable[x509.ExtensionType]) -> x509.Certificate:
        builder = (
            x509.CertificateBuilder(self.subject, subject, public_key,
                                    x509.random_serial_number(), _in_days(days[0]),
                                    _in_days(days[1]))
            .add_extension(x509.BasicConstraints(ca, None), True)
            .add_extension(_key_usage(ca), True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), False)
            .add_extension(self._key_id(), False))
        for extension in extensions:
            builder = builder.add_extension(extension, False)
        return builder.sign(self.key, hashes.SHA256())

    def _key_id(self) -> x509.AuthorityKeyIdentifier:
        return x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())

    def issue(self, name: str, role: str = "admin", *, sans: Sequence[str] | None = None,
              key: str | None = None, days: tuple[float, float] = (-1, 365),
              pp_auth_role: str | None = None, pp_role: str | None = None,
              organization: str | None = None, key_of: Identity | None = None) -> Identity:
        """A certificate for a client ("admin"), a server ("node") or, as Puppet's are, "both".

        `sans` are names and addresses; by default a server has its own name. `days` is the span
        of validity, counted from now: (-9, -1) has expired.
        """
        extensions: list[x509.ExtensionType] = [x509.ExtendedKeyUsage(USAGES[role])]
        if sans is None:
            sans = [] if role == "admin" else [name]
        if sans:
            extensions.append(x509.SubjectAlternativeName(map(_alt_name, sans)))
        for oid, value in ((PP_AUTH_ROLE, pp_auth_role), (PP_ROLE, pp_role)):
            if value is not None:
                utf8_string = bytes([0x0c, len(value.encode())]) + value.encode()
                extensions.append(
                    x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), utf8_string))
        private: Any = (serialization.load_pem_private_key(key_of.key.read_bytes(), None)
                        if key_of else _make_key(key or self.key_kind, role))
        parts = ((NameOID.ORGANIZATION_NAME, organization), (NameOID.COMMON_NAME, name))
        subject = x509.Name([x509.NameAttribute(oid, value) for oid, value in parts
                             if value is not None])
        certificate = self._sign(subject, private.public_key(), days, False, extensions)
        # Each has a directory of its own, since listeners watch the ones that hold their files.
        home = self.dir / f"issued/{next(self._issued)}"
        key_text = private.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL,
                                         serialization.NoEncryption())
        return Identity(name, write(home / "cert.pem", certificate.public_bytes(PEM)),
                        write(home / "key.pem", key_text, 0o600), self.cert, self.crl,
                        certificate.serial_number)

    def sign_request(self, pem: bytes) -> bytes:
        request = x509.load_pem_x509_csr(pem)
        assert request.is_signature_valid
        return self._sign(request.subject, request.public_key(), (-1, 365), False,
                          [x509.ExtendedKeyUsage(USAGES["both"])]).public_bytes(PEM)

    def revoke(self, *holders: "Identity | CA", path: Path | None = None) -> Path:
        """Revokes these, and then does as write_crl()."""
        self.revoked.update(holder.serial for holder in holders)
        return self.write_crl(path)

    def write_crl(self, path: Path | None = None, days: tuple[float, float] = (-1, 365)) -> Path:
        """Writes a CRL with the next number: over `.crl`, which everyone reads, or to `path`."""
        number = next(self._crl_numbers)
        since = _in_days(days[0]) + timedelta(seconds=number)
        entries = [x509.RevokedCertificateBuilder(serial, since).build()
                   for serial in sorted(self.revoked)]
        crl = (x509.CertificateRevocationListBuilder(self.subject, since, _in_days(days[1]), [],
                                                     entries)
               .add_extension(x509.CRLNumber(number), False)
               .add_extension(self._key_id(), False)
               .sign(self.key, hashes.SHA256()))
        above = self.parent.crl.read_bytes() if self.parent else b""
        return write(path or self.crl, crl.public_bytes(PEM) + above)
