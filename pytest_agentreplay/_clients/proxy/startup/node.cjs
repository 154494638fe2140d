// What a Node child of a covered test loads as it starts.
//
// Node's own clients read no proxy variables. So each connection to another machine becomes a
// tunnel through the proxy, whose authority every TLS connection trusts. The child's own children
// get our variables, whatever environment it gives them.
"use strict";

const children = require("child_process");
const fs = require("fs");
const net = require("net");
const os = require("os");
const { delimiter } = require("path");
const tls = require("tls");

const { AGENT_REPLAY_PROXY, AGENT_REPLAY_AUTHORITY, AGENT_REPLAY_REPLACED } = process.env;
// Of the variables that are lists, in which our part comes first.
const SEPARATORS = { PYTHONPATH: delimiter, NODE_OPTIONS: " " };

function isRemote({ host, port, path }) {
  if (path || !port || typeof host !== "string") return false;
  const name = host.toLowerCase().replace(/\.$/, "");
  if (/^(|(.*\.)?localhost|(::ffff:)?127(\.\d+){3}|0\.0\.0\.0|::1?)$/.test(name)) return false;
  if (!net.isIP(name)) return name !== os.hostname().toLowerCase();
  return !Object.values(os.networkInterfaces()).flat().some((each) => each.address === name);
}

// The arguments are (options, listener) or (port, host, options, listener), each of them optional.
function parsed(args) {
  const options = { ...args.find((each) => each && typeof each === "object") };
  if (typeof args[0] !== "object") {
    options.port = Number(args[0]); // A path is no number.
    if (typeof args[1] === "string") options.host = args[1];
  }
  return [options, args.find((each) => typeof each === "function")];
}

function patchSockets(proxy) {
  const connect = net.Socket.prototype.connect;
  const login = Buffer.from(`${proxy.username}:${proxy.password}`).toString("base64");

  net.Socket.prototype.connect = function (...args) {
    // `net.connect` hands its arguments on in an array.
    const [options, listener] = parsed(Array.isArray(args[0]) ? args[0] : args);
    if (this.encrypted || !isRemote(options)) return connect.apply(this, args);
    const host = net.isIPv6(options.host) ? `[${options.host}]` : options.host;
    const head =
      `CONNECT ${host}:${options.port} HTTP/1.1\r\nHost: ${host}:${options.port}\r\n` +
      `Proxy-Authorization: Basic ${login}\r\nAgent-Replay-No-Reply: 1\r\n\r\n`;
    // `_write` puts it ahead of whatever the caller has written meanwhile.
    this.prependOnceListener("connect", () => this._write(head, "latin1", () => {}));
    const toProxy = { host: proxy.hostname, port: proxy.port, family: 4, localAddress: undefined };
    return connect.call(this, { ...options, ...toProxy }, listener);
  };
}

function patchTls() {
  const connect = tls.connect;

  tls.connect = function (...args) {
    const [options, listener] = parsed(args);
    if (options.socket ? !options.ca : !isRemote(options)) return connect.apply(this, args);
    // Certificates that are named in code take the place of NODE_EXTRA_CA_CERTS too.
    if (options.ca && fs.existsSync(AGENT_REPLAY_AUTHORITY)) {
      options.ca = [options.ca, fs.readFileSync(AGENT_REPLAY_AUTHORITY)].flat();
    }
    if (options.socket) return connect.call(this, options, listener);
    const socket = net.connect({ host: options.host, port: options.port });
    const secure = connect.call(this, { ...options, socket }, listener);
    if (options.timeout) secure.setTimeout(options.timeout);
    return secure;
  };
}

// Those of our variables that an environment lacks, or null. `sitecustomize.py` does the same.
function lackedBy(env) {
  if ((env.AGENT_REPLAY_PROXY || AGENT_REPLAY_PROXY) !== AGENT_REPLAY_PROXY) return null;
  const names = Object.keys(env).filter((name) => env[name] && env[name] !== AGENT_REPLAY_PROXY);
  const itsOwn = names.map((name) => name.toLowerCase());
  const replaced = JSON.parse(AGENT_REPLAY_REPLACED || "{}");
  const changes = {};
  for (const [name, [before, ours]] of Object.entries(replaced)) {
    const value = env[name];
    if (name in SEPARATORS) {
      const part = before ? ours.slice(0, -before.length - 1) : ours;
      if (!value) changes[name] = part;
      else if (!String(value).includes(part)) changes[name] = part + SEPARATORS[name] + value;
    } else if (value === undefined && !itsOwn.includes(name.toLowerCase())) {
      changes[name] = ours;
    }
    if (name in changes) replaced[name] = [value, changes[name]];
  }
  if (Object.keys(changes).length === 0) return null;
  return { ...changes, AGENT_REPLAY_REPLACED: JSON.stringify(replaced) };
}

function patchChildren() {
  const { spawn } = children.ChildProcess.prototype;

  // Each function that does not wait for its child comes through here.
  children.ChildProcess.prototype.spawn = function (options) {
    const pairs = (options.envPairs || []).map((pair) => pair.split(/(?<=.)=(.*)/s, 2));
    const env = Object.fromEntries(pairs);
    const changes = lackedBy(env);
    if (!changes) return spawn.call(this, options);
    const envPairs = Object.entries({ ...env, ...changes }).map((pair) => pair.join("="));
    return spawn.call(this, { ...options, envPairs });
  };

  for (const name of ["spawnSync", "execFileSync", "execSync"]) {
    const start = children[name];
    children[name] = (command, ...rest) => {
      const options = rest.find((each) => each && !Array.isArray(each)) || {};
      const env = options.env || process.env;
      const changes = lackedBy(env);
      if (!changes) return start(command, ...rest);
      const lists = rest.filter(Array.isArray);
      return start(command, ...lists, { ...options, env: { ...env, ...changes } });
    };
  }
}

if (AGENT_REPLAY_PROXY) {
  patchChildren();
  patchSockets(new URL(AGENT_REPLAY_PROXY));
  patchTls();
}
