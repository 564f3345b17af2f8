// Preloaded into the module's processes. Pepr listens on port 3000 of every interface; this binds
// it to loopback, and to SECRET_WARDEN_PORT if that is set.
const { Server } = require("node:https");

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  if (port !== 3000) return listen.call(this, port, ...rest);
  return listen.call(this, Number(process.env.SECRET_WARDEN_PORT ?? port), "127.0.0.1", ...rest);
};
