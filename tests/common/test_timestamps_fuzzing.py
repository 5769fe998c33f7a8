import random
from zoneinfo import ZoneInfo

from edge_diag.common.timestamps import format_local_time, get_time_zone, parse_time
from edge_diag.errors import UserError

MADRID = ZoneInfo("Europe/Madrid")


def test_parsers_raise_only_user_errors_on_mutated_text():
    rng = random.Random(0)
    parsers = get_time_zone, lambda text: format_local_time(parse_time(text, MADRID), MADRID)
    for _ in range(3000):
        text = list(rng.choice(["2027-01-15T09:00:00+01:00", "9999-12-31", "999w", "Europe/Rome"]))
        for _ in range(rng.randrange(3)):
            text[rng.randrange(len(text))] = rng.choice(["", *"0199-:.+/TZW\0٣ "])
        for parse in parsers:
            try:
                assert parse("".join(text))
            except UserError as error:
                assert "time" in str(error)
