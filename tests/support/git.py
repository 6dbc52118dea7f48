"""Real git repositories."""

import subprocess


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def repository(folder, remote=None, first_commit="first"):
    folder.mkdir(exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", first_commit)
    git(folder, "commit", "--allow-empty", "-m", "second")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def clone(source, folder, remote, *options):
    git(source, "clone", *options, source.as_uri(), folder)
    git(folder, "remote", "set-url", "origin", remote)
    return folder
