import http, { type ClientRequest, type IncomingMessage, type RequestOptions } from 'node:http';
import https from 'node:https';
import { TLSSocket } from 'node:tls';

/** A transport for one axios call, which sees whether the request can have left this process. */
export class Connection {
  /** False while there is no name, connection, proxy's tunnel or TLS handshake. Until then nothing is sent. */
  wasOpen = false;

  request(options: RequestOptions, onResponse: (response: IncomingMessage) => void): ClientRequest {
    const isSecure = options.protocol === 'https:';
    this.wasOpen = false;
    return (isSecure ? https : http).request(options, onResponse).once('socket', (socket) => {
      // A proxy's refusal of a tunnel is played back on a plain socket, as if the provider had answered.
      this.wasOpen = isSecure ? socket instanceof TLSSocket && Boolean(socket.getPeerFinished()) : !socket.connecting;
      if (!this.wasOpen) socket.once(isSecure ? 'secureConnect' : 'connect', () => (this.wasOpen = true));
    });
  }
}
