// The token arrives in the URL fragment, which browsers send neither to servers nor in Referer headers. It is kept in
// history.state, which survives a reload. A cookie would also be sent to every other port of this host.
const FRAGMENT_PREFIX = "#token=";

async function loadPage(token) {
  history.replaceState({ token }, "", location.pathname);
  const response = await fetch(location.pathname, { headers: { "X-Adfit-Token": token } }).catch(() => null);
  if (!response?.ok) {
    document.getElementById("login-error").hidden = false;
    return;
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.documentElement.replaceWith(page.documentElement);
  // A script element from DOMParser never runs.
  document.body.append(Object.assign(document.createElement("script"), { src: "page.js" }));
}

document.getElementById("login").onsubmit = (event) => {
  event.preventDefault();
  loadPage(document.getElementById("token").value.trim());
};
window.onhashchange = () => location.reload();

const hasFragment = location.hash.startsWith(FRAGMENT_PREFIX);
const initialToken = hasFragment ? location.hash.slice(FRAGMENT_PREFIX.length) : history.state?.token;
if (initialToken) loadPage(initialToken);
