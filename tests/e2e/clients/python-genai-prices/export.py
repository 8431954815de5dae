"""Prints the prices of the installed genai-prices in the form of its data.json."""

import datetime
import json
import sys
from decimal import Decimal

from genai_prices.data import providers


def plain(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    # The fields "or" and "and" end in an underscore in Python.
    fields = vars(value).items()
    return {name.rstrip("_"): field for name, field in fields if field is not None}


json.dump(providers, sys.stdout, default=plain)
