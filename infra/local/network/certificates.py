"""An authority that only the local stack's jobs trust, so that the emulator can answer under AWS's names."""

import datetime
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
AUTHORITY = x509.Name.from_rfc4514_string("CN=plangate local stack")


class Authority:
    def __init__(self) -> None:
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self.sign(AUTHORITY, self.key, x509.BasicConstraints(ca=True, path_length=0))

    def sign(self, subject: x509.Name, holder: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType) -> bytes:
        now = datetime.datetime.now(datetime.UTC)
        since, until = now - datetime.timedelta(days=1), now + datetime.timedelta(days=365)
        builder = x509.CertificateBuilder(
            AUTHORITY, subject, holder.public_key(), x509.random_serial_number(), since, until
        )
        signed = builder.add_extension(extension, critical=True).sign(self.key, hashes.SHA256())
        return bytes(signed.public_bytes(PEM))

    def server_context(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self.sign(x509.Name([]), key, x509.SubjectAlternativeName([x509.DNSName(host)]))
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(certificate + private)
            context.load_cert_chain(file.name)
        return context
