from tests.agent import scene
from tests.offline.carrier import Carrier
from tests.support.visitor import Visitor, words


def test_files_are_carried_by_the_sites_page(served, admin, extract):
    carrier = Carrier(admin, "Île <b>", extract)
    admin.submit(scene.plan("paged", sites=[carrier.name]))
    with Visitor(served.url, admin.sign_in_link()) as visitor:
        carrier.take(visitor.press(visitor.get("/sites"), "Download study file Île <b>").content)
        content = carrier.write()
        assert "cut short" in words(visitor.post("/sites/import", files={"file": ("a.txt", content[:-9])}))
        said = words(visitor.post("/sites/import", files={"file": ("a.txt", content)}))
    assert "Île <b>, which has now joined" in said and "Taken." in said
    assert admin.status("paged").tasks[0].state == "done"
