"""The console in this process, signed in to and read as text."""

import html
import re

from starlette.testclient import TestClient

from sitefit_agent.console.access import ConsoleAccess
from sitefit_agent.console.app import create_app


class Console:
    def __init__(self, site, name="Officer"):
        self.access = ConsoleAccess()
        app = create_app(site.home.path, self.access, port=8000)
        self.client = TestClient(app, base_url="http://127.0.0.1:8000")
        if name:
            self.client.post(
                "/", data={"name": name, "passcode": self.access.passcode}, follow_redirects=False
            )

    def get(self, path, **query):
        return self.client.get(self.access.root + path, params=query)

    def read(self, path, **query):
        return words(self.get(path, **query))

    def send(self, page, action, to=None, **typed):
        """Post the page's form for this action, with its hidden boxes. A button may send it `to` another."""
        address, inside = re.search(
            rf'<form method="post" action="([^"]*{action})">(.*?)</form>', page.text, re.S
        ).groups()
        address = self.access.root + to if to else address
        hidden = re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', inside, re.S)
        return self.client.post(address, data={name: html.unescape(value) for name, value in hidden} | typed)


def words(page):
    """What the page's main part says, apart from any exact bytes."""
    main = re.sub(r"<pre>.*?</pre>", "", page.text.partition("<main")[2], flags=re.S)
    inline = re.sub(r"</?(a|code|span|strong)\b[^>]*>", "", main)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inline)).split())
