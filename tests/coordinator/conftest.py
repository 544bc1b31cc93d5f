import psycopg
import pytest

from sitefit_coordinator.store.database import Database, database_url
from sitefit_coordinator.store.upgrade import upgrade
from tests.coordinator.scene import Clock, Scene
from tests.support.coordinator import serving
from tests.support.releases import logistic


@pytest.fixture(scope="session")
def postgres_database(postgres):
    """Emptied for each test, which is much quicker than making a database."""
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return database_url(tmp_path, None)
    given = request.getfixturevalue("postgres_database")
    with psycopg.connect(given.replace("+psycopg", "")) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return database_url(tmp_path, given)


@pytest.fixture
def scene(url):
    clock = Clock()
    database = Database(url, clock=clock)
    upgrade(database)
    yield Scene(database, clock)
    database.close()


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """One real coordinator with the model `m`. Each test gives its own names to sites and studies."""
    with serving(logistic(), tmp_path_factory.mktemp("served")) as coordinator:
        yield coordinator
