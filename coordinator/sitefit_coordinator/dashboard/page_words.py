"""Messages are written for the terminal too. Where one names a command, a page names its own control."""

import re

from sitefit.wording import capitalised

_PROGRESS = "the study’s Progress tab"
IN_PLACE_OF = {
    "sitefit study list": "the Studies page",
    "sitefit study status": _PROGRESS,
    "sitefit study retry": f"“Retry” on {_PROGRESS}",
    "sitefit study rerun": f"“Ask for a rerun” on {_PROGRESS}",
    "sitefit study add-site": f"“Add the site” on {_PROGRESS}",
    "sitefit study cancel": f"“Cancel” on {_PROGRESS}",
    "sitefit study proceed": f"“Go on with the models at hand” on {_PROGRESS}",
    "sitefit study lock": f"“Lock the study” on {_PROGRESS}",
    "sitefit study amend": "“Amend the plan” on its History tab",
    "sitefit study members": "“Add the member” on its Members tab",
    "sitefit site invite": "“Make an invitation” on the Sites page",
    "sitefit site export": "“Download study file” on the Sites page",
    "sitefit site import": "“Import” on the Sites page",
    "sitefit model list": "the Models page",
    "sitefit model publish": "“Publish” on that page",
    "sitefit user add": "the form on the Users page",
    "sitefit user enable": "“Enable the account” on their page",
    "sitefit token list": "your account’s page",
    "--offline": "“It has no network” ticked",
    "--site": "“Retry” in its row",
}
_COMMAND = re.compile(
    rf"(?P<stop>\. )?(?P<verb>\b[Rr]uns? )?`(?P<name>{'|'.join(IN_PLACE_OF)})(?: [^`\n]*)?`"
)
_VERBS = {"run ": "use ", "Run ": "Use ", "runs ": "uses "}


def for_a_page(message: object) -> str:
    def control(found: re.Match[str]) -> str:
        words = _VERBS.get(found["verb"], "") + IN_PLACE_OF[found["name"]]
        return f". {capitalised(words)}" if found["stop"] else words

    return _COMMAND.sub(control, str(message))
