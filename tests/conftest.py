import functools
import os
import shutil
import signal

import pytest
from hypothesis import settings
from support.model_server import ModelServer
from support.needs import docker_image, need
from support.project import Project

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GOALRUN_", "OPENAI_", "MLFLOW_", "DISCOVERYWORLD_", "CUDA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GOALRUN_VAULT", str(tmp_path / "vault"))
    monkeypatch.setenv("GOALRUN_MLFLOW", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")


def use_sandbox(name, monkeypatch):
    need(docker_image() if name == "docker" else shutil.which("bwrap"), name)
    monkeypatch.setenv("GOALRUN_SANDBOX", name)
    return name


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox(request, monkeypatch):
    """Runs the test under each sandbox."""
    return use_sandbox(request.param, monkeypatch)


@pytest.fixture
def docker(monkeypatch):
    from goalrun.sandbox.docker import connect

    use_sandbox("docker", monkeypatch)
    return connect()


@pytest.fixture
def new_project(tmp_path, monkeypatch, isolated):
    """Tests that are not about a sandbox use the quicker one."""
    if "GOALRUN_SANDBOX" not in os.environ:
        monkeypatch.setenv("GOALRUN_SANDBOX", "bubblewrap" if shutil.which("bwrap") else "docker")
    return functools.partial(Project, tmp_path)


@pytest.fixture
def project(new_project):
    return new_project().with_files_task()


@pytest.fixture
def calls_project(new_project):
    return new_project().with_calls_task()


@pytest.fixture
def page():
    """A tab of a headless Chromium that can reach loopback alone."""
    from playwright.sync_api import sync_playwright

    chromium = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[only_loopback]).new_page()


@pytest.fixture
def server_address():
    return "127.0.0.1"


@pytest.fixture
def server(monkeypatch, server_address):
    with ModelServer(server_address) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test-key-1234")
        yield running
