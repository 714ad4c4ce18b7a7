"""Where things are. Each setting comes from the environment variable FAIRLANE_<NAME>."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from fairlane_contracts.errors import InputError, one_line
from fairlane_contracts.section import Prefix, shaped

LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]
Address = Annotated[str, shaped(r"\S+:\d{1,5}", "HOST:PORT")]
Url = Annotated[str, shaped(r"https?://\S+", "a URL that starts with http:// or https://")]
# A token that was read from a file often ends in a newline.
Token = Annotated[str, BeforeValidator(str.strip), Field(pattern=r"^[!-~]{1,4096}$")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FAIRLANE_", env_ignore_empty=True, frozen=True)

    config: Path = Path("fairlane.toml")
    broker: str | None = None
    prefix: Prefix = "fairlane"
    database: str | None = None
    store: str | None = None
    listen: Address = "127.0.0.1:8470"
    monitor_listen: Address | None = None
    api_url: Url | None = None
    token: Token | None = Field(None, repr=False)
    allow_no_token: bool = False
    log_level: LogLevel = "info"
    # With none, it is text on a terminal and JSON elsewhere.
    log_format: Annotated[Literal["text", "json"], BeforeValidator(str.lower)] | None = None
    # Of pipelines. With none, it is `kubernetes` in a pod and `local` elsewhere.
    runner: Literal["local", "kubernetes"] | None = None
    volumes: Path | None = None
    namespace: str | None = None
    image: str | None = None

    @property
    def folder(self) -> Path:
        """The configuration's folder: handlers are imported from it and state is kept in it."""
        return self.config.absolute().parent

    @property
    def broker_url(self) -> str:
        return self.broker or f"sqlite:///{self._state_folder / 'broker.db'}"

    @property
    def database_url(self) -> str:
        return self.database or f"sqlite:///{self._state_folder / 'state.db'}"

    @property
    def store_url(self) -> str:
        return self.store or str(self._state_folder / "store")

    @property
    def logs_json(self) -> bool:
        return self.log_format == "json" if self.log_format else not os.isatty(2)

    @property
    def volumes_folder(self) -> Path:
        return (self.volumes or self._state_folder / "volumes").absolute()

    @property
    def aggregator_url(self) -> str:
        return self.api_url or f"http://{self.listen.replace('0.0.0.0:', '127.0.0.1:')}"

    @property
    def _state_folder(self) -> Path:
        return self.folder / ".fairlane"

    def for_client(self) -> dict[str, Any]:
        """The arguments that give a client these same settings."""
        where = {"broker": self.broker_url, "store": self.store_url, "api_url": self.aggregator_url}
        return {"prefix": self.prefix, "token": self.token, **where}

    def as_environment(self) -> dict[str, str]:
        """The variables that give another process these same settings."""
        return {f"FAIRLANE_{name.upper()}": str(value or "") for name, value in self}


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. An override that is None leaves its variable in force."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        name, _, fault = one_line(error).partition(":")
        if name == "token":
            fault = " must be ASCII with no spaces, and at most 4,096 characters"
        raise InputError(f"FAIRLANE_{name.upper()}:{fault}") from None
