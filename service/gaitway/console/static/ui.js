// The pieces that every view is made of.

import { get } from "./api.js";
import { fill, h } from "./dom.js";

export const refresh = () => dispatchEvent(new Event("refresh"));
export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const note = (tone, ...content) => h(`div.note.${tone}`, { role: tone === "bad" ? "alert" : null }, content);
export const problem = (error) => note("bad", error.message);
export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));
export const stat = (value, label, detail) =>
  h("div.stat", h("span", label), h("strong", value), detail && h("small", detail));
export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

export function heading(title, summary, ...actions) {
  return h(
    "header.heading",
    h("div", h("h1", { tabindex: -1 }, title), summary && h("p", summary)),
    h("div.actions", actions),
  );
}

export const card = (title, ...content) => h("section.card", title && h("h2", title), content);

export function toast(text, tone = "") {
  const element = h(`div.toast.${tone}`, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 12_000 : 5000);
}

// Marked rather than disabled, since a disabled button drops the keyboard's focus.
async function whileBusy(element, action, onError) {
  if (element.ariaBusy === "true") return;
  element.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    element.ariaBusy = null;
  }
}

export function button(label, action, look = "", name = null) {
  const run = () => whileBusy(element, action, (error) => toast(error.message, "bad"));
  const element = h(`button.${look}`, { type: "button", "aria-label": name, onclick: run }, label);
  return element;
}

let hints = 0;

export function field(label, control, hint) {
  const id = `hint-${++hints}`;
  if (hint) control.setAttribute("aria-describedby", id);
  control.id = `${id}-control`;
  return h("div.field", h("label", { for: control.id }, label), control, hint && h("small", { id }, hint));
}

export const input = (name, attributes) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });
export const row = (...fields) => h("div.row", fields);

export function select(name, options, chosen) {
  return h(
    "select",
    { name },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

export function checkbox(name, label, attributes) {
  return h("label.check", h("input", { type: "checkbox", name, ...attributes }), h("span", label));
}

/** `onSubmit` gets the fields by name. What it throws is shown in the form, which keeps what was typed. */
export function form(fields, label, onSubmit, look = "primary") {
  const errors = h("div");
  const submit = h(`button.${look}`, { type: "submit" }, label);
  const element = h("form", fields, errors, h("div.actions", submit));
  element.addEventListener("input", () => fill(errors));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(errors);
    whileBusy(
      submit,
      () => onSubmit(Object.fromEntries(new FormData(element))),
      (error) => fill(errors, problem(error)),
    );
  });
  return element;
}

/** A modal dialog, which the browser keeps the focus in and closes on Escape. */
export function dialog(title, content, look = "") {
  const element = h(`dialog.${look}`, { "aria-label": title, onclose: () => element.remove() });
  fill(
    element,
    h("h2", title),
    content,
    button("×", () => element.close(), "close", "Close"),
  );
  document.body.append(element);
  element.showModal();
  return element;
}

export function formDialog(title, fields, label, onSubmit, look) {
  const element = dialog(
    title,
    form(
      fields,
      label,
      async (values) => {
        await onSubmit(values);
        element.close();
      },
      look,
    ),
  );
}

/** `columns` maps each heading to its cell's function. On a narrow screen, a row becomes a labelled list. */
export function table(columns, rows) {
  const head = Object.keys(columns).map((name) =>
    h("th", { scope: "col" }, h(name === "Actions" ? "span.unseen" : "span", name)),
  );
  return h(
    "table",
    h("thead", h("tr", head)),
    h(
      "tbody",
      rows.map((item) => tableRow(columns, item)),
    ),
  );
}

function tableRow(columns, item) {
  const cell = ([name, content]) =>
    h("td", { "data-label": name }, h(name === "Actions" ? "div.actions" : "div", content(item)));
  return h("tr", Object.entries(columns).map(cell));
}

/** A list of the API, a page at a time. `show` draws all the items that have come so far. */
export async function paged(path, query, show) {
  const [list, footer, loaded] = [h("div"), h("div.more"), []];
  let after = null;
  const more = button("Show more", load);
  async function load() {
    const page = await get(path, { limit: 50, ...query, after });
    loaded.push(...page.items);
    after = page.next;
    fill(list, show(loaded));
    if (!after) more.remove();
  }
  footer.append(more);
  await load();
  return h("div", list, footer);
}

/** A place that fills when the promise is kept, so that a slow part holds nothing else up. */
export function later(promise) {
  const element = h("div", h("div.loading", { role: "status", "aria-label": "Loading" }));
  promise.then(
    (content) => fill(element, content),
    (error) => fill(element, problem(error)),
  );
  return element;
}

/** Without a share, the bar shows only that something is going on. */
export function progress(label, share) {
  return h("div.progress", h("span", label), h("progress", { max: 1, value: share || null, "aria-label": label }));
}

export const jobProgress = (job, doing) =>
  progress(job.status === "queued" ? "Waiting for a worker" : doing, job.progress);
