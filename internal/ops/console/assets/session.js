// The admin token, which lasts as long as the tab. This module imports nothing, so that it runs first.

const key = "tracefold-admin-token";

export const token = () => sessionStorage.getItem(key) ?? "";

/** @param {string} value */
export const signIn = (value) => sessionStorage.setItem(key, value.trim());

export const signOut = () => sessionStorage.removeItem(key);

function takeFromAddress() {
  const link = new URLSearchParams(location.hash.slice(1));
  const given = link.get("token");
  if (given === null) return;
  history.replaceState(null, "", location.pathname + (link.has("page") ? `#/${link.get("page")}` : ""));
  signIn(given);
}

takeFromAddress();
addEventListener("hashchange", takeFromAddress);
