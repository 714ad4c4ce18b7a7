"""The console's pages. All that users wrote is escaped, and nothing loads from elsewhere."""

import time
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote

import sqlalchemy as sa
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fairlane_aggregator import queries
from fairlane_aggregator.access import password_check
from fairlane_aggregator.console import figures, views
from fairlane_contracts import limits
from fairlane_contracts.config import Config
from fairlane_contracts.errors import FairlaneError
from fairlane_runtime.database import Database
from fairlane_runtime.store import Store

if TYPE_CHECKING:
    import jinja2

POLICY = [
    *(f"{kind} 'self'" for kind in ("style-src", "script-src", "connect-src", "form-action")),
    *("default-src 'none'", "base-uri 'none'", "img-src data:"),
]
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
MEDIA_TYPES = {"console.css": "text/css", "live.js": "text/javascript"}


def console_routes(
    database: Database, store: Store, config: Config, token: str | None
) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(password_check(token))])

    @routes.get("/")
    async def home() -> Response:
        return RedirectResponse("/console")

    @routes.get("/console")
    async def overview(order: str = "") -> Response:
        if order := order.strip():
            return RedirectResponse(f"/console/orders/{quote(order, safe='')}")

        def render(connection: sa.Connection) -> Response:
            return _rendered("overview.html", view=views.overview(connection, config, time.time()))

        return await _page(database, render)

    @routes.get("/console/orders/{order_id:path}")
    async def one_order(
        order_id: str, start: Annotated[int, Query(ge=0, le=limits.ORDER_ITEMS)] = 0
    ) -> Response:
        def render(connection: sa.Connection) -> Response:
            if (order := queries.find_known_order(connection, order_id)) is None:
                notice = f"No order has the id {order_id}. It may be on its way, or purged."
                return _rendered("notice.html", 404, notice=notice)
            view = views.order_page(connection, store, order, start, time.time())
            return _rendered("order.html", view=view)

        return await _page(database, render)

    @routes.get("/console/static/{name}")
    async def static(name: Literal["console.css", "live.js"]) -> Response:
        content = files(__package__).joinpath("static", name).read_bytes()
        return Response(content, media_type=MEDIA_TYPES[name])

    return routes


async def _page(database: Database, render: Callable[[sa.Connection], Response]) -> Response:
    # Rendered in the reading thread too, to keep it off the loop that records results.
    try:
        return await database.read(render)
    except FairlaneError as error:
        return _rendered("notice.html", 503, notice=str(error))


def _rendered(template: str, status: int = 200, **values: object) -> Response:
    return HTMLResponse(_templates().get_template(template).render(values), status, HEADERS)


@cache
def _templates() -> "jinja2.Environment":
    # Imported late, since most aggregators never show a page.
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"duration": figures.duration, "number": "{:,}".format}
    templates.globals |= {"width": figures.WIDTH, "height": figures.HEIGHT}
    return templates
