import { session } from "../api.js";
import { h } from "../dom.js";
import { field, form, input, note } from "../ui.js";

export function signIn(render, error) {
  const key = input("key", { type: "password", required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*" });
  const hint = "The service prints the first admin key when it first starts. A study's steward can make you one.";
  const reason = error?.status === 401 ? "This key is wrong, has expired or was revoked." : error?.message;
  const submit = (values) => (session.start(values.key.trim()), render());
  return h(
    "main.sign-in",
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", "Sign in to Gaitway"),
    h("p", "Gait retrieval for research on people who consent."),
    h("div.card", error && note("bad", reason), form(field("Key", key, hint), "Sign in", submit)),
  );
}
