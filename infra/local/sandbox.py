"""What a function sees of this machine: as little as Lambda would give it, as far as the machine allows."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import seccomp

BUBBLEWRAP = "0.11.1"
# Of provided.al2023, as far as scripts use them: bash, coreutils, curl, gawk, grep and sed.
PROGRAMS = """
    [ awk base32 base64 basename bash cat chmod cksum comm cp curl cut date dd df dirname du echo env expand
    expr false fold grep head id install join ln ls md5sum mkdir mkfifo mktemp mv nl nohup nproc od paste
    printenv printf pwd readlink realpath rm rmdir sed seq sha1sum sha256sum sha512sum shuf sleep sort split
    stat sync tac tail tee test timeout touch tr true truncate tty uname uniq wc whoami yes
"""
# The host's libraries and settings stand in for the image's.
LIBRARIES = ["/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share"]
# Every other top-level folder is the user's, and can be read, since a source may be a repository there.
SYSTEM = "bin boot dev etc lib lib32 lib64 libx32 lost+found opt proc run sbin snap sys tmp usr var"
# Lambda has no /dev/fd and no /dev/shm.
STREAMS = ["stdin", "stdout", "stderr"]
DEVICES = ["full", "null", "random", "urandom", "zero"]
# Lambda's user, who has no entry in /etc/passwd, and its limit on open files.
UID, GID, DESCRIPTORS = 993, 990, 1024

WITHOUT_NAMESPACES = (
    "functions run as you, share one /tmp, can write your files and use /dev/shm or /dev/fd, "
    "and may leave processes behind"
)


@dataclass
class Sandbox:
    """`folder` holds the image and each sandbox's /tmp. It is also every function's TMPDIR."""

    folder: Path
    hidden: Path
    shared: list[str] = field(default_factory=list)
    bubblewrap: str | None = None
    filtered: bool = True

    @property
    def programs(self) -> Path:
        return self.folder / "bin"

    @property
    def for_jobs(self) -> Path:
        """Every sandbox can read it."""
        return self.folder / "aws"

    @property
    def authority(self) -> Path:
        """The certificate with which the proxy answers under AWS's names."""
        return self.for_jobs / "authority.pem"

    @property
    def own_sessions(self) -> Path:
        """Has a file for each running function or build of plangate's own, named by the id of its session."""
        return self.folder / "sessions"

    def make_image(self) -> None:
        self.for_jobs.mkdir()
        self.own_sessions.mkdir()
        self.programs.mkdir()
        for name in PROGRAMS.split():
            if found := shutil.which(name, path="/usr/bin:/bin"):
                shutil.copy(found, self.programs / name)
        (self.programs / "sh").symlink_to("bash")
        (self.folder / "passwd").write_text("root:x:0:0:root:/root:/bin/bash\n")

    def new_tmp(self) -> Path:
        tmp = Path(tempfile.mkdtemp(prefix="tmp-", dir=self.folder))
        (tmp / self.folder.relative_to("/tmp")).mkdir()
        return tmp

    def mounts(self, code: Path, tmp: Path) -> list[str]:
        users = [path for path in Path("/").iterdir() if path.name not in SYSTEM.split() and path.is_dir()]
        resolver = Path("/etc/resolv.conf").resolve()
        mounts: list[Sequence[str | Path]] = [
            *(["--ro-bind-try", str(path), str(path)] for path in [*LIBRARIES, *users, resolver]),
            ["--ro-bind", self.programs, "/usr/bin", "--symlink", "usr/bin", "/bin"],
            ["--ro-bind", self.folder / "passwd", "/etc/passwd"],
            ["--ro-bind", code, "/var/task", "--chdir", "/var/task"],
            ["--proc", "/proc"],
            *(["--dev-bind", f"/dev/{name}", f"/dev/{name}"] for name in DEVICES),
            *(["--symlink", f"/proc/self/fd/{number}", f"/dev/{name}"] for number, name in enumerate(STREAMS)),
            ["--bind", tmp, "/tmp"],
            ["--ro-bind", self.for_jobs, self.for_jobs],
            *(["--bind-try", path, path] for path in self.shared),
        ]
        if any(self.hidden.is_relative_to(path) for path in users + list(map(Path, self.shared))):
            mounts.append(["--tmpfs", self.hidden, "--remount-ro", self.hidden])
        return [str(word) for mount in mounts for word in mount] + ["--remount-ro", "/"]

    def start(self, code: Path, tmp: Path, environment: dict[str, str], program: str) -> "subprocess.Popen[bytes]":
        """Runs `program` of the folder `code`. It ends with the calling thread, where bubblewrap works."""
        task, programs = ("/var/task", "/usr/bin") if self.bubblewrap else (str(code), str(self.programs))
        command = [f"{programs}/bash", "-c", f'ulimit -n {DESCRIPTORS}; exec "$0"', f"{task}/{program}"]
        environment = environment | {"PATH": programs, "LAMBDA_TASK_ROOT": task, "TMPDIR": str(self.folder)}
        with tempfile.TemporaryFile(buffering=0) as rules:
            rules.write(b"".join(seccomp.FILTER))
            rules.seek(0)
            if self.bubblewrap:
                # The runner takes this as the sign that all processes around it are its sandbox's.
                environment["AWS_LAMBDA_INITIALIZATION_TYPE"] = "on-demand"
                apart = f"--unshare-user --unshare-pid --unshare-ipc --uid {UID} --gid {GID} --die-with-parent".split()
                filtering = ["--seccomp", str(rules.fileno())] if self.filtered else []
                command = [self.bubblewrap, *apart, *self.mounts(code, tmp), *filtering, *command]
            elif self.filtered:
                command = [sys.executable, "-IS", seccomp.__file__, *command]
            return subprocess.Popen(
                command,
                cwd=code,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[rules.fileno()],
                start_new_session=True,
            )

    def trouble(self) -> str | None:
        """Why a program cannot start in it, if it cannot."""
        tmp = self.new_tmp()
        process = self.start(self.programs, tmp, {}, "true")
        printed = process.communicate()[0].decode(errors="replace").strip()
        shutil.rmtree(tmp)
        return (printed or "it did not start") if process.returncode else None

    def fit(self, cache: Path) -> list[str]:
        """Turns on all that works on this machine, and says what is off."""
        off = []
        if cause := self.trouble():
            self.filtered = False
            off.append(f"functions can make the system calls that Lambda refuses ({cause})")
        # Where AppArmor limits user namespaces, only the distribution's own build may make one.
        for candidate in filter(None, [install_bubblewrap(cache), shutil.which("bwrap")]):
            self.bubblewrap = candidate
            if not (cause := self.trouble()):
                return off
        self.bubblewrap = None
        return [*off, f"{WITHOUT_NAMESPACES} ({cause})"]


def install_bubblewrap(cache: Path) -> str:
    folder = cache / f"bubblewrap-{BUBBLEWRAP}"
    if not folder.exists():
        # Imported late, because it takes a moment.
        from . import conda

        print("Installing bubblewrap", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            conda.fetch([f"bubblewrap =={BUBBLEWRAP}"], Path(scratch, "prefix"), Path(scratch, "packages"))
            Path(scratch, "prefix").rename(folder)
    return str(folder / "bin/bwrap")
