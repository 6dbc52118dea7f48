"""Claude Code and Codex themselves, and how a script for each speaks."""

import json
import sys
from pathlib import Path

import claude_agent_sdk
import codex_cli_bin

from support.scripted_api import text, tool_call

CODEX_SETTINGS = """
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
# Or it could write the store, which in a test is in the temporary folder.
sandbox_workspace_write = {{ exclude_slash_tmp = true, exclude_tmpdir_env_var = true }}
[model_providers.scripted]
name = "Scripted"
base_url = "{url}"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


class Claude:
    name = "claude"
    program = Path(claude_agent_sdk.__file__).parent / "_bundled/claude"
    #: The manual's words that let it write, and what a user would have without them.
    allowing, denying = "acceptEdits", "manual"
    denial = "you haven't granted it yet"

    def write(self, words, file="hello.txt"):
        return tool_call("Write", file_path=file, content=f"{words}\n")

    def report(self, status, message="So it is"):
        return tool_call("StructuredOutput", status=status, message=message)

    def run(self, command):
        return tool_call("Bash", command=command)

    def results(self, request):
        lists = (m["content"] for m in request["messages"] if isinstance(m["content"], list))
        return [json.dumps(b) for each in lists for b in each if b["type"] == "tool_result"]


class Codex:
    name = "codex"
    program = codex_cli_bin.bundled_codex_path()
    allowing, denying = "workspace-write", "read-only"
    denial = "sandbox: read-only"  # It does not print a command that its sandbox has stopped.

    def write(self, words, file="hello.txt"):
        return self.run(f"echo {words} > {file}")

    def report(self, status, message="So it is"):
        return text(json.dumps({"status": status, "message": message}))

    def run(self, command):
        return tool_call("exec_command", cmd=command, login=False, yield_time_ms=30_000)

    def results(self, request):
        return [json.dumps(each) for each in request["input"] if "output" in each]


def install(agents, api, top, monkeypatch):
    """Put only these agents on the PATH, with the default store in the test's folder."""
    for each in (top / "bin", top / "home/.codex"):
        each.mkdir()
    for agent in agents:
        (top / "bin" / agent.name).symlink_to(agent.program)
    (top / "home/.codex/config.toml").write_text(CODEX_SETTINGS.format(url=api.url))
    monkeypatch.setenv("PATH", f"{top / 'bin'}:{Path(sys.executable).parent}", prepend=":")
    monkeypatch.setenv("XDG_DATA_HOME", str(top / "data"))
