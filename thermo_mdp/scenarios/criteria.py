"""The default criterion of the planning scenarios."""

from typing import Any


def with_discount(options: dict[str, Any]) -> dict[str, Any]:
    """Discount by 0.99, unless the options choose a discount, a horizon or the average."""
    chosen = options.get("horizon") is not None or options.get("average")
    return options if chosen else {"discount": 0.99, **options}
