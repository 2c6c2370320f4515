"""Puts into the HTML that Gradio serves what must come before its scripts: our icon, and `quiet_gradio.js`.

Gradio adds a page's `head` only once its scripts run. By then a browser has asked for `/favicon.ico` and for the
template's `/manifest.json`, which under a prefix belong to another application.
"""

from base64 import b64encode

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from encoder.catalogue import ASSETS

ICON = ASSETS / "web" / "icon.svg"
MANIFEST_LINK = b'<link rel="manifest" href="/manifest.json" />'
ICON_LINK = b'<link rel="icon" href="data:image/svg+xml;base64,%b" />' % b64encode(ICON.read_bytes())
SCRIPT = b"<script>%b</script>" % (ASSETS / "web" / "quiet_gradio.js").read_bytes()


class EarlyHead:
    """Middleware. Gradio sends its page in one piece."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_page = False

        async def with_head(message: Message) -> None:
            nonlocal is_page
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if is_page := headers.get("content-type", "").startswith("text/html"):
                    del headers["content-length"]
            elif is_page and "body" in message:
                message["body"] = message["body"].replace(MANIFEST_LINK, ICON_LINK + SCRIPT, 1)
            await send(message)

        await self.app(scope, receive, with_head)
