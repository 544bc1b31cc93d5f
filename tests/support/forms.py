"""Sends a form from a real browser, as an impatient person does."""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    with page.expect_navigation():
        button(page, name).click()


def press_twice(page, name):
    """A double click whose first answer is never seen. Returns the address that was posted to.

    A browser may or may not send both of two quick clicks, so the form's own request is sent here, in full,
    before the browser's goes on.
    """
    posted = []

    def repeat(route):
        # A check as one types is a POST too, and may come at any moment.
        if route.request.method == "POST" and route.request.is_navigation_request():
            posted.append(route.request.url)
            assert route.fetch(max_redirects=0).status == 303
        route.continue_()

    page.route("**", repeat)
    press(page, name)
    page.unroute("**")
    return posted[0]
