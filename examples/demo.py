"""Have `planstore run` work through cookbook.md in a scratch repository, kill it, and run it again.

    python examples/demo.py [FOLDER]

The agent is pretend. The repository and its store are left in the folder, which must be new.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parent.absolute()
RUN = ["planstore", "run", "cookbook.md", "-j", "3", "--", "./pretend_agent.py"]
GIT = ["git", "--no-pager", "-c", "user.name=Demo", "-c", "user.email=demo@example.com"]


def show(command):
    print(f"\n$ {shlex.join(command)}", flush=True)
    return command


def main(top):
    (repository := top / "cookbook").mkdir(parents=True)
    os.chdir(repository)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    os.environ |= {"XDG_DATA_HOME": str(top), "PLANSTORE_URL": str(top / "store.db")}
    for name in ("cookbook.md", "pretend_agent.py"):
        shutil.copy(EXAMPLES / name, name)
    for command in ("init --quiet", "add .", "commit --quiet --no-gpg-sign --message Begin"):
        subprocess.run([*GIT, *command.split()], check=True)

    with subprocess.Popen(show(RUN), stdout=subprocess.PIPE, text=True) as first:
        for line in first.stdout:
            print(line, end="", flush=True)
            if line.split()[1:2] == ["done"]:
                first.kill()
                print("\nSIGKILL, while other tasks are under way.")
                break
    subprocess.run(show(RUN), check=True)
    subprocess.run([*GIT, *show(["git", "log", "--oneline", "planstore/cookbook"])[1:]], check=True)

    program, store = shutil.which("planstore"), top / "store.db"
    look = shlex.join([program, "--db", str(store), "--project", "cookbook", "ui"])
    print(f"\nThe repository is {repository}. To see this night in your browser, run:")
    print(f"  {look}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp()).absolute())
