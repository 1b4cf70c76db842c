import pytest

pytest.register_assert_rewrite("everywhere", "test_sandboxes", "on_nodes", "as_jobs")

from users import Gate, UsersProject  # noqa: E402


@pytest.fixture
def new_project(cluster, isolated):
    made = []
    yield lambda on=cluster.on: made.append(UsersProject(on)) or made[-1]
    for command in (it for project in made for it in project.commands):
        command.kill()  # one that a failed test has left would hold a node


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture(autouse=True)
def whole_again(cluster):
    """Whatever a test switches off is back for the next."""
    for host in cluster.hosts:
        if not host.pid:
            cluster.boot(host)
