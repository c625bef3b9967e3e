// Runs before Airflow's UI. It counts the requests in flight, and records failed ones and the marks in any reply.
const seen = { pending: 0, finished: 0, failures: [], texts: [] };
const finish = (url, status, text = "") => {
  seen.pending -= 1;
  seen.finished += 1;
  seen.texts.push(text);
  if (status >= 400) seen.failures.push(`${status} ${url}`);
};
const send = XMLHttpRequest.prototype.send;
XMLHttpRequest.prototype.send = function (...body) {
  seen.pending += 1;
  this.addEventListener("loadend", () => finish(this.responseURL, this.status, `${this.response}`));
  return send.apply(this, body);
};
const stockFetch = fetch;
window.fetch = (...request) => {
  seen.pending += 1;
  const reply = stockFetch(...request);
  reply.then(({ url, status }) => finish(url, status), () => finish("", 0));
  return reply;
};

// Resolves once the page shows `text` and no request has run for two idle periods. Returns what was recorded.
window.settle = async (text) => {
  const deadline = Date.now() + 120_000;
  const shown = () => document.querySelector("#root").textContent;
  for (let quiet = 0; quiet < 2; ) {
    const before = seen.finished;
    await new Promise((resolve) => setTimeout(() => requestIdleCallback(resolve, { timeout: 1000 }), 15));
    quiet = seen.pending === 0 && seen.finished === before && shown().includes(text) ? quiet + 1 : 0;
    if (Date.now() > deadline) throw new Error(`${location} does not show ${text}: ${seen.failures} ${document.body.innerText}`);
  }
  const alerts = [...document.querySelectorAll("[data-testid=error-alert], [role=status][data-type=error]")];
  return {
    errors: [...seen.failures.splice(0), ...alerts.map((each) => each.textContent)],
    text: [document.body.innerText, ...seen.texts.splice(0)].join(" "),
  };
};

window.visit = (path, text) => {
  history.pushState({}, "", new URL(path, document.baseURI));
  dispatchEvent(new PopStateEvent("popstate"));
  return settle(text);
};
