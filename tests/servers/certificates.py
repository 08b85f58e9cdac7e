"""A certificate authority of a test's own."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def tls_context(folder, hosts=()):
    """For a server at 127.0.0.1 that also answers as `hosts`. It writes ca.pem, cert.pem and key.pem in `folder`."""
    now, pem = datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM
    authority, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *map(x509.DNSName, hosts)])
    for name, holder, extension in [("ca", authority, x509.BasicConstraints(True, None)), ("cert", key, names)]:
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={text}") for text in (name, "ca"))
        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, holder.public_key(), x509.random_serial_number(), now - day, now + day
        )
        signed = builder.add_extension(extension, critical=name == "ca").sign(authority, hashes.SHA256())
        (folder / f"{name}.pem").write_bytes(signed.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context
