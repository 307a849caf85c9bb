// Signing in, the frame around the views, and the addresses: #/STUDY/VIEW/JOB. None ever holds a pseudonym.

import { get, session } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { button, empty, heading, note, problem } from "./ui.js";
import { audit } from "./views/audit.js";
import { calibrate } from "./views/calibrate.js";
import { enroll } from "./views/enroll.js";
import { evaluate } from "./views/evaluate.js";
import { exports } from "./views/exports.js";
import { gallery } from "./views/gallery.js";
import { keys } from "./views/keys.js";
import { overview } from "./views/overview.js";
import { participants } from "./views/participants.js";
import { search } from "./views/search.js";
import { settings } from "./views/settings.js";
import { signIn } from "./views/sign-in.js";
import { studies } from "./views/studies.js";

const ROLES = ["researcher", "steward", "admin"];
const VIEWS = {
  overview: ["Overview", overview, "researcher"],
  participants: ["Participants", participants, "steward"],
  enroll: ["Enrol", enroll, "researcher"],
  gallery: ["Gallery", gallery, "researcher"],
  search: ["Search", search, "researcher"],
  evaluate: ["Evaluate", evaluate, "researcher"],
  calibrate: ["Calibrate", calibrate, "researcher"],
  exports: ["Exports", exports, "steward"],
  keys: ["Keys", keys, "steward"],
  audit: ["Audit trail", audit, "steward"],
  settings: ["Settings", settings, "admin"],
};

const app = document.getElementById("app");
let me = null;
let latest = 0;

const can = (role) => ROLES.indexOf(me.role) >= ROLES.indexOf(role);

function signOut() {
  session.end();
  location.replace(location.pathname); // A new page forgets every clip and result that this one held.
}

function frame(study, current, content) {
  const main = h("main", { tabindex: -1 }, content);
  const link = ([name, [label, , role]]) =>
    can(role) &&
    h("a", { href: `#/${study.name}/${name}`, "aria-current": name === current && "page" }, icon(name), label);
  return h(
    "div.frame",
    button("Skip to the content", () => main.focus(), "skip"),
    h(
      "aside",
      h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Gaitway"),
      study && h("a.study", { href: "#/", title: "All studies" }, h("small", "Study"), h("strong", study.name)),
      h("nav", { "aria-label": "Study" }, study && Object.entries(VIEWS).map(link)),
      h("div.account", h("span", h("strong", me.holder), h("small", me.role)), button("Sign out", signOut)),
    ),
    main,
  );
}

async function page() {
  const [, name, view = "overview", job] = location.hash.split("/").map(encodeURIComponent);
  let study = null;
  try {
    if (!name) return frame(null, null, await studies({ can }));
    const base = `/v1/studies/${name}`;
    study = await get(base);
    const [, show, role] = Object.hasOwn(VIEWS, view) ? VIEWS[view] : VIEWS.overview;
    if (!can(role))
      return frame(study, view, [heading("Not for this key"), empty(`This page needs the ${role} role.`)]);
    const content = await show({ study, base, job, can, me, link: (...parts) => `#/${study.name}/${parts.join("/")}` });
    const ended =
      study.ended &&
      note(
        "warning",
        `This study ended on ${study.ends_on}. Its data is locked, and is erased 30 days later unless an admin extends it.`,
      );
    return frame(study, view, [ended, content]);
  } catch (error) {
    if (error.status === 401) throw error;
    return frame(study, view, [
      heading("This page cannot be shown"),
      problem(error),
      h(
        "div",
        button("Try again", () => render()),
      ),
    ]);
  }
}

/** Someone with a single study starts in it. */
async function enter() {
  me = await get("/v1/me");
  if (location.hash) return;
  const { items } = await get("/v1/studies", { limit: 2 });
  history.replaceState(null, "", items.length === 1 ? `#/${items[0].name}/overview` : "#/");
}

async function render({ keepScroll = false } = {}) {
  const turn = ++latest;
  if (location.hash.startsWith("#key=")) {
    const [key, replaced] = [location.hash.slice("#key=".length), me];
    history.replaceState(null, "", location.pathname);
    session.start(decodeURIComponent(key));
    if (replaced) return location.reload();
  }
  let content;
  app.ariaBusy = "true";
  try {
    if (session.key() && !me) await enter();
    content = session.key() ? await page() : signIn(render);
  } catch (error) {
    if (error.code !== "unreachable") session.end();
    me = null;
    content = signIn(render, error);
  }
  if (turn !== latest) return;
  app.ariaBusy = null;
  fill(app, content);
  document.title = `${app.querySelector("h1").textContent} · Gaitway`;
  if (!document.querySelector("dialog"))
    (app.querySelector("[autofocus]") ?? app.querySelector("h1")).focus({ preventScroll: true });
  app.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center", container: "nearest" });
  if (!keepScroll) scrollTo(0, 0);
}

const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

addEventListener("hashchange", () => (closeDialogs(), render()));
addEventListener("refresh", () => render({ keepScroll: true }));
addEventListener("unauthorized", () => {
  if (!me) return;
  me = null; // The key was revoked or has expired; asking again brings the reason to the sign-in page.
  closeDialogs();
  render();
});
// A clip that misses the drop zone would otherwise replace the page, and end the uploads.
for (const name of ["dragover", "drop"])
  addEventListener(name, (event) => event.target.matches?.("input, textarea") || event.preventDefault());
render();
