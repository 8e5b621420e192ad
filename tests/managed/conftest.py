import pytest

from pg_spoor.local import workspace as workspaces


@pytest.fixture(scope="package", autouse=True)
def borrows_the_test_server(server):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workspaces, "embedded", lambda: server)
        yield


@pytest.fixture(scope="package")
def workspace():
    with workspaces.Workspace() as shared:
        yield shared
