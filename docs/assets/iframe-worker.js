// The search runs in a worker, and browsers refuse to start one from a file:// address.
// There, its script runs in a hidden frame, whose messages are passed on as a worker's are.
if (location.protocol === "file:") {
  window.Worker = class extends EventTarget {
    constructor(address) {
      super();
      const frame = Object.assign(document.createElement("iframe"), { hidden: true });
      const inside = document.body.appendChild(frame).contentWindow;
      inside.postMessage = (data) => this.dispatchEvent(new MessageEvent("message", { data }));
      const script = Object.assign(inside.document.createElement("script"), { src: address });
      const loaded = new Promise((resolve) => (script.onload = resolve));
      inside.document.head.appendChild(script);
      this.postMessage = (data) =>
        loaded.then(() => inside.dispatchEvent(new MessageEvent("message", { data })));
    }
  };
}
