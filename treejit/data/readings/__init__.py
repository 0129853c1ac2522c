"""The ways to read a column as the numbers that a tree splits on.

To add one, write a subclass of `Reading` and list it in `READINGS`. Then give it an entry in the
`READINGS` table of each export that can compute it. The other exports will refuse it.
"""

from treejit.data.readings.base import Reading
from treejit.data.readings.calendar import PARTS
from treejit.data.readings.levels import Category, Ordered, Scored
from treejit.data.readings.numeric import Boolean, Integer, Number
from treejit.data.readings.times import Date, Duration, Time, TimeOfDay, ZonedTime
from treejit.data.readings.unused import Empty, ExposureColumn

#: Every reading, by its `kind`.
READINGS: dict[str, Reading] = {
    reading.kind: reading
    for reading in (
        Number(),
        Integer(),
        Boolean(),
        Date(),
        Time(),
        ZonedTime(),
        Duration(),
        TimeOfDay(),
        Category(),
        Ordered(),
        Empty(),
        ExposureColumn(),
        Scored(),
        *PARTS.values(),
    )
}
