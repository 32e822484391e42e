// Keeps the page in touch with `dprof view`: it follows a growing run, and outlasts a broken tunnel.

import { element } from "./dom.js";
import { Refusal } from "./source/server.js";

const POLL_MS = 1000;

export class Connection {
  node = element("span", { class: "status", role: "status" });

  /**
   * Never returns.
   * @param {import("./source/server.js").ServerSource} server
   * @param {(overview: import("./types.js").Overview) => void} onGrowth
   * @param {() => void} onAnswer Called whenever the server has answered, so that what failed can be asked again.
   */
  async follow(server, onGrowth, onAnswer) {
    for (let shown = 0; ;) {
      try {
        const { generation, growing, trouble } = await server.status();
        if (generation !== shown) {
          onGrowth(await server.overview());
          shown = generation;
        }
        this.say(trouble ? "trouble" : growing ? "live" : "", trouble || (growing ? "Live" : ""));
        onAnswer();
      } catch (error) {
        this.say("trouble", error instanceof Refusal ? error.message : "dprof view does not answer; retrying");
      }
      await new Promise((resume) => setTimeout(resume, POLL_MS));
    }
  }

  /**
   * @param {string} kind
   * @param {string} text
   */
  say(kind, text) {
    this.node.className = `status ${kind}`;
    this.node.textContent = text;
    this.node.title = text;
  }
}
