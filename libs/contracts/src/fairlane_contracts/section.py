"""What every table of fairlane.toml has in common."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from fairlane_contracts.errors import unknown_name


def shaped(pattern: str, rule: str) -> AfterValidator:
    """Refuse other text by a rule in words, where pydantic would show the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {rule}")
        return text

    return AfterValidator(check)


def _name(longest: int) -> AfterValidator:
    rule = f"up to {longest} letters, digits, _ and -, starting with a letter"
    return shaped(rf"[A-Za-z][A-Za-z0-9_-]{{0,{longest - 1}}}", rule)


Positive = Annotated[float, Field(gt=0, le=1e9)]
# These go into topic names, where a dot separates the parts.
Identifier = Annotated[str, _name(63)]
# Short enough that PostgreSQL's 63 characters hold it and a service's name.
Prefix = Annotated[str, _name(50)]

# Keys that are easily put in the wrong table: TOML gives a file's last line to its last table.
PLACES = {
    "retention_days": "above every table",
    "batch_seconds": "in [scheduler]",
    "share": "in [worker]",
    "lease_seconds": "in [worker]",
    "grace_seconds": "in [worker]",
    "drain_seconds": "in [autoscale]",
}


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key in cls.model_fields:
                continue
            if key in PLACES:
                raise ValueError(f"the key {key!r} belongs {PLACES[key]}")
            raise ValueError(unknown_name("key", key, cls.model_fields))
        return values
