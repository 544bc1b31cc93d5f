"""Time zones agree with Arrow's conversions, which use the system's database."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from sitefit_agent.data.read.typed import from_arrow
from sitefit_agent.data.zones import to_utc

ZONES = ["UTC", "Europe/London", "Europe/Dublin", "America/St_Johns", "Australia/Lord_Howe", "Pacific/Apia"]
# Each quarter-hour of 2011, when Apia skipped a day, and the second before; then any from 1975 to 2036.
YEAR = np.arange("2011-01-01", "2012-01-02", 900, "datetime64[s]").astype(np.int64)
SECONDS = np.concatenate([YEAR, YEAR - 1, np.random.default_rng(0).integers(16 * 10**7, 21 * 10**8, 2000)])


@pytest.mark.parametrize("zone", ZONES)
def test_a_clock_on_the_ward_is_moved_to_utc(zone):
    local = pa.array(SECONDS, pa.timestamp("s"))
    expected = pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest")
    assert np.array_equal(to_utc(SECONDS, zone), expected.cast(pa.int64()))


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(("unit", "ticks"), [("s", 1), ("us", 10**6)])
def test_a_typed_time_is_written_as_its_zone_shows_it(zone, unit, ticks):
    cells = pa.array([None, *(SECONDS[::7] * ticks + ticks // 2).tolist()], pa.timestamp(unit, zone))
    column = from_arrow("date", cells)
    assert column.texts.take(column.codes).to_pylist() == cells.cast(pa.string()).fill_null("").to_pylist()


def test_a_fixed_offset_is_a_zone():
    column = from_arrow("date", pa.array([0], pa.timestamp("s", "-03:30")))
    assert column.text(column.codes[0]) == "1969-12-31 20:30:00-0330"
