// Remembers the screen that was asked for, which app.js shows after signing in.
if (!["", "#wrong", "#wait"].includes(location.hash)) sessionStorage.setItem("pickglass-wanted", location.hash);
// An address that names a notice takes the focus from the field.
addEventListener("load", () => requestAnimationFrame(() => document.getElementById("password").focus()));
