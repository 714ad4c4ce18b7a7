import uuid
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fairlane_aggregator import tables as aggregator_tables
from fairlane_contracts.settings import Settings
from fairlane_scheduler import tables as scheduler_tables


@pytest.mark.parametrize("tables", [scheduler_tables, aggregator_tables], ids=lambda m: m.__name__)
async def test_the_migrations_give_the_tables_that_the_code_uses(tables, database, tmp_path):
    prefix = f"T-{uuid.uuid4().hex[:8]}"
    settings = Settings(config=tmp_path / "fairlane.toml", prefix=prefix, database=database)
    with closing(tables.open_database(settings)) as state:
        state.migrate()
        state.migrate()
        state.prepare()
        differences = await state.read(
            lambda connection: compare_metadata(
                MigrationContext.configure(connection), tables.metadata
            )
        )
    assert differences == []


@pytest.mark.parametrize("tables", [scheduler_tables, aggregator_tables], ids=lambda m: m.__name__)
async def test_a_new_file_is_made_as_of_the_last_migration(tables, tmp_path):
    revisions = []
    for name in ("prepare", "migrate"):
        with closing(tables.open_database(Settings(config=tmp_path / name / "a.toml"))) as state:
            getattr(state, name)()
            revisions.append(
                await state.read(lambda it: MigrationContext.configure(it).get_current_revision())
            )
    assert revisions[0] == revisions[1] is not None
