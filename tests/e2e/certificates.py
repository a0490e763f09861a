"""A certificate authority for tests, on the `openssl` command."""

import subprocess


class Authority:
    """It has `ca`, the path of its own certificate."""

    def __init__(self, folder, name="authority"):
        self.folder = folder
        self.ca, self.key = self.make(name)

    def make(self, name, *options):
        certificate, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-noenc"]
        command += ["-subj", f"/CN={name}", "-days", "2", "-out", certificate, "-keyout", key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1"):
        """The paths of a new certificate and of its key, for a server or a client."""
        extensions = ["-addext", f"subjectAltName={hosts}", "-addext", "basicConstraints=critical,CA:FALSE"]
        return self.make(name, "-CA", self.ca, "-CAkey", self.key, *extensions)
