// Every page works without this script. It saves clicks: live progress, checks as one types, and a slider.

const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));

// Browsers allow few connections to one host, so a hidden tab gives up its long poll.
async function visible() {
  while (document.hidden) {
    await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}

async function follow(region) {
  const lost = document.querySelector("[data-lost]");
  let shown = "";
  let failures = 0;
  while (region.querySelector("[data-poll]")) {
    await visible();
    try {
      const answer = await fetch(region.querySelector("[data-poll]").dataset.poll);
      if (answer.redirected || answer.status === 404) return location.reload();
      if (!answer.ok) throw new Error(answer.statusText);
      const fragment = await answer.text();
      // Each drawing of a form has a new ticket, which is no reason to take the focus from its button.
      const content = fragment.replaceAll(/name="ticket" value="\w+"/g, "");
      if (content !== shown) replace(region, fragment);
      shown = content;
      failures = 0;
    } catch {
      await pause(Math.min(++failures, 10));
    }
    // One failure is ordinary: a replica restarts, or a download interrupts the poll.
    lost.hidden = failures < 2;
    // Nothing is being read yet, so the first results can take the page's place.
    if (region.querySelector("[data-fresh]") && document.querySelector("[data-no-results]")) return location.reload();
    await pause(0.5);
  }
}

function replace(region, fragment) {
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  region.innerHTML = fragment;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  const said = region.querySelector("[data-say]")?.textContent ?? "";
  const announcer = document.querySelector("[data-announcer]");
  if (announcer.textContent !== said) announcer.textContent = said;
}

function checkAsItGoes(form) {
  const panel = form.querySelector("[data-checks]");
  // The form has a box named dataset, which hides the property of that name.
  const address = form.getAttribute("data-check");
  let timer, latest;
  async function check() {
    const request = (latest = fetch(address, { method: "POST", body: new URLSearchParams(new FormData(form)) }));
    const answer = await request.catch(() => null);
    const fragment = answer?.ok && !answer.redirected && (await answer.text());
    if (request !== latest) return;
    if (fragment) panel.innerHTML = fragment;
    else panel.textContent = "The plan could not be checked just now. It is checked again when you submit it.";
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(check, 300);
  });
}

// A switch changes the address, and the reader stays at the section that they were reading.
function switchInPlace(form) {
  form.addEventListener("submit", () => {
    const passed = [...document.querySelectorAll(".evidence > section[id]")].filter(
      (section) => section.getBoundingClientRect().top < innerHeight / 3,
    );
    form.action = `${location.pathname}#${passed.at(-1)?.id ?? "evidence"}`;
  });
}

// Narrows the table of every released threshold to the one that the slider is at.
function exploreThresholds(table) {
  const column = (name) => [...table.tHead.rows[0].cells].findIndex((cell) => cell.textContent === name);
  const [threshold, missed, falseAlarms] = ["Threshold", "Missed", "False alarms"].map(column);
  const rows = [...table.tBodies[0].rows];
  const text = (row, cell) => row.cells[cell].textContent;
  const stops = [...new Set(rows.map((row) => text(row, threshold)))].sort((a, b) => a - b);
  const sites = new Set(rows.map((row) => text(row, 0))).size;
  const explorer = document.querySelector("[data-explorer]");
  const [slider, everyStop] = explorer.querySelectorAll("input");

  function show() {
    const stop = stops[slider.value];
    const chosen = rows.filter((row) => text(row, threshold) === stop);
    const span = (cell) => {
      const size = (count) => (count === "<1" ? 0.5 : Number(count));
      const counts = chosen.map((row) => text(row, cell)).sort((a, b) => size(a) - size(b));
      return [...new Set([counts[0], counts.at(-1)])].join(" to ");
    };
    rows.forEach((row) => (row.hidden = !everyStop.checked && text(row, threshold) !== stop));
    slider.setAttribute("aria-valuetext", stop);
    const said = { stop, missed: span(missed), falseAlarms: span(falseAlarms), sites: `${chosen.length} of ${sites}` };
    for (const [name, words] of Object.entries(said)) explorer.querySelector(`[data-show=${name}]`).textContent = words;
  }

  // A site or model may have released other thresholds, so the nearest to the reader's, or else the plan's, is shown.
  const address = new URL(location);
  const asked = parseFloat(address.searchParams.get("threshold") ?? explorer.dataset.explorer);
  const gaps = stops.map((stop) => Math.abs(stop - asked));
  const start = Number.isFinite(asked) ? gaps.indexOf(Math.min(...gaps)) : Math.floor(stops.length / 2);
  Object.assign(slider, { max: stops.length - 1, value: start });
  explorer.addEventListener("input", show);
  slider.addEventListener("change", () => {
    address.searchParams.set("threshold", stops[slider.value]);
    history.replaceState(null, "", `${address.search}#thresholds`);
  });
  explorer.hidden = false;
  show();
}

// The slider keeps its threshold in the address, and every way to another view of these results takes it along.
function keepThreshold(form) {
  const kept = () => new URL(location).searchParams.get("threshold");
  form.addEventListener("formdata", ({ formData }) => kept() && formData.set("threshold", kept()));
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("a[href]");
    if (!kept() || link?.pathname !== location.pathname || link.search === location.search) return;
    const query = new URLSearchParams(link.search);
    query.set("threshold", kept());
    link.search = query;
  });
}

function offerToTickAll(list) {
  const boxes = [...list.querySelectorAll("input")];
  if (boxes.length < 6) return;
  const offers = Object.assign(document.createElement("p"), { className: "actions" });
  for (const [text, checked] of [["Tick all", true], ["Clear all", false]]) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "link", textContent: text });
    button.addEventListener("click", () => {
      boxes.forEach((box) => (box.checked = checked));
      list.dispatchEvent(new Event("input", { bubbles: true }));
    });
    offers.append(button);
  }
  list.before(offers);
}

function offerCopy(button) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

document.querySelectorAll("[data-live]").forEach(follow);
document.querySelectorAll("form[data-check]").forEach(checkAsItGoes);
document.querySelectorAll("form[data-switch]").forEach(switchInPlace);
document.querySelectorAll("form[data-switch]").forEach(keepThreshold);
document.querySelectorAll("#thresholds table").forEach(exploreThresholds);
document.querySelectorAll("[data-tick-all]").forEach(offerToTickAll);
document.querySelectorAll("[data-copy]").forEach(offerCopy);
document.querySelector("[data-problem]")?.focus();

addEventListener("beforeprint", () => document.querySelectorAll("details.printed").forEach((each) => (each.open = true)));
