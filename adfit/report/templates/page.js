"use strict";
const PROGRESS_INTERVAL_MILLISECONDS = 400;
const AUTH_HEADERS = history.state?.token ? { "X-Adfit-Token": history.state.token } : {}; // login.js sets the state
const getElement = (id) => document.getElementById(id);
const filesByCard = new Map();
const objectUrls = []; // of the current report

function addFiles(files) {
  for (const file of files) {
    const card = getElement("cut").content.firstElementChild.cloneNode(true);
    card.querySelector("legend").textContent = file.name;
    card.querySelector(".remove").onclick = () => {
      filesByCard.delete(card);
      card.remove();
      updateSubmitButton();
    };
    filesByCard.set(card, file);
    getElement("cuts").append(card);
  }
  updateSubmitButton();
}

function updateSubmitButton() {
  getElement("submit-button").disabled = !filesByCard.size;
}

function showProgress(text, completedCount, totalCount) {
  const bar = getElement("progress-bar");
  getElement("stage").textContent = text;
  if (completedCount && totalCount) Object.assign(bar, { max: totalCount, value: completedCount });
  else bar.removeAttribute("value");
}

async function pollProgress(jobId) {
  const response = await fetch(`api/progress/${jobId}`, { headers: AUTH_HEADERS });
  const { done, total } = await response.json();
  showProgress(done < total ? `Reading cut ${done + 1} of ${total}…` : "Scoring…", done, total);
}

function createObjectUrl(blob) {
  objectUrls.push(URL.createObjectURL(blob));
  return objectUrls.at(-1);
}

// The player reads the user's own file, because the server has already deleted its copy.
function addPlayer(section, file) {
  const player = document.createElement("video");
  Object.assign(player, { controls: true, src: createObjectUrl(file) });
  player.onerror = () => player.remove(); // a still image, or a format that the browser cannot play
  section.querySelector("h3").after(player);
  for (const bar of section.querySelectorAll(".bar")) {
    bar.onclick = () => { player.currentTime = Number(bar.dataset.second); };
  }
}

function showReport(response, files) {
  objectUrls.splice(0).forEach(URL.revokeObjectURL);
  const report = new DOMParser().parseFromString(response.report, "text/html").querySelector("main");
  getElement("report").replaceChildren(...report.childNodes);
  const reportUrl = createObjectUrl(new Blob([response.report], { type: "text/html" }));
  Object.assign(getElement("save"), { href: reportUrl, hidden: false });
  for (const section of getElement("report").querySelectorAll("[data-ad]")) {
    addPlayer(section, files[response.ids.indexOf(section.dataset.ad)]);
  }
  getElement("save").scrollIntoView();
}

function showError(response) {
  const message = response?.detail ?? "The server did not answer. Is it running, and is the upload within its limit?";
  Object.assign(getElement("error"), { textContent: message, hidden: false });
}

function buildFormData() {
  const formData = new FormData();
  for (const [card, file] of filesByCard) {
    formData.append("clips", file);
    for (const field of card.querySelectorAll("[name]")) formData.append(field.name, field.value);
  }
  return formData;
}

function submitForm(event) {
  event.preventDefault();
  const files = [...filesByCard.values()];
  const jobId = String(Math.random()).slice(2);
  const request = new XMLHttpRequest();
  let pollTimer;
  request.upload.onprogress = (upload) => showProgress("Uploading…", upload.loaded, upload.total);
  request.upload.onload = () => {
    showProgress("Scoring…");
    pollTimer = setInterval(pollProgress, PROGRESS_INTERVAL_MILLISECONDS, jobId);
  };
  request.onloadend = () => {
    clearInterval(pollTimer);
    getElement("progress").hidden = true;
    updateSubmitButton();
    if (request.status === 200) showReport(request.response, files);
    else showError(request.response);
  };
  getElement("error").hidden = true;
  getElement("save").hidden = true;
  getElement("submit-button").disabled = true;
  getElement("progress").hidden = false;
  getElement("report").replaceChildren();
  const transcribe = Boolean(getElement("transcribe")?.checked);
  const query = new URLSearchParams({ report: true, transcribe, job: jobId });
  request.open("POST", `api/${files.length > 1 ? "compare" : "explain"}?${query}`);
  for (const [name, value] of Object.entries(AUTH_HEADERS)) request.setRequestHeader(name, value);
  request.responseType = "json";
  request.send(buildFormData());
}

getElement("files").onchange = (event) => {
  addFiles(event.target.files);
  event.target.value = "";
};
getElement("form").onsubmit = submitForm;
document.ondragover = (event) => {
  event.preventDefault();
  getElement("drop").classList.add("over");
};
document.ondragleave = () => getElement("drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  getElement("drop").classList.remove("over");
  addFiles(event.dataTransfer.files);
};
