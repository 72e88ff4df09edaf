#!/usr/bin/env python3
"""A poolsync plug-in that reserves addresses in ISC Kea. README.md tells how to run it.

A block is one address, held by a lease that never expires. Kea takes the address and stores the owner in one command, and
is the only record: this program keeps no state, so any number of copies may run.
"""
import base64
import hmac
import json
import os
import re
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address, IPv4Network
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

FOREVER = 0xFFFFFFFF
SUCCESS, UNSUPPORTED, EMPTY, CONFLICT = 0, 2, 3, 4  # Kea's result codes
STATUS = {'refused': 400, 'credentials': 401, 'gone': 404, 'exhausted': 409, 'unclear': 502, 'unavailable': 503}


class Fault(Exception):
    """Raised with the name of a fault and a message."""


def span(text):
    """The addresses of a CIDR, a first-last range or one address, as a range of integers."""
    ends = IPv4Network(text.strip()) if '/' in text else [IPv4Address(end.strip()) for end in text.split('-')]
    return range(int(ends[0]), int(ends[-1]) + 1)


def kea(command, arguments):
    # Only a command that changes nothing, or was never sent, is sure to have had no effect.
    in_doubt = 'unavailable' if '-get' in command else 'unclear'
    body = json.dumps({'command': command, 'service': ['dhcp4'], 'arguments': arguments}).encode()
    headers = {'Content-Type': 'application/json'}
    if LOGIN:
        headers['Authorization'] = 'Basic ' + base64.b64encode(LOGIN.encode()).decode()
    try:
        with build_opener(ProxyHandler({})).open(Request(URL, body, headers), timeout=8) as response:
            [reply] = json.load(response)
    except HTTPError as error:
        raise Fault('credentials' if error.code in (401, 403) else in_doubt, f'Kea answered {error.code}')
    except (OSError, ValueError) as error:
        unsent = isinstance(error, URLError) and isinstance(error.reason, ConnectionRefusedError)
        raise Fault('unavailable' if unsent else in_doubt, f'no answer from Kea: {error}')
    result, text = reply['result'], reply.get('text', '')
    if result == SUCCESS:
        return reply.get('arguments', {})
    if result == EMPTY:
        return None
    if result == CONFLICT or 'already exists' in text:  # Kea 2.2 has no code for a taken address.
        raise Fault('exhausted', f'Kea: {text}')
    raise Fault('refused' if result == UNSUPPORTED else in_doubt, f'Kea: {text}')


def all_leases():
    return (kea('lease4-get-all', {'subnets': [SUBNET]}) or {'leases': []})['leases']


def host_reservations():
    """Kea would let us lease an address that its config keeps for a host."""
    config = kea('config-get', {})['Dhcp4']
    subnets = [subnet for place in [config, *config.get('shared-networks', [])] for subnet in place.get('subnet4', [])]
    ours = [subnet for subnet in subnets if subnet['id'] == SUBNET]
    if not ours or not all(end in span(ours[0]['subnet']) for end in (RANGE[0], RANGE[-1])):
        raise Fault('refused', f'Kea has no subnet with id {SUBNET} that holds KEA_RANGE')
    return config.get('reservations', []) + ours[0].get('reservations', [])


def is_block(lease):
    return 'poolsync' in lease.get('user-context', {})


def block_of(lease):
    owner = json.loads(lease['user-context']['poolsync'])
    return {'id': lease['hw-address'], 'state': 'ready', 'cidr': lease['ip-address'] + '/32', 'owner': owner}


def lease_for(address, mac, owner):
    # The owner is kept as text, because Kea's JSON parser alters characters beyond ASCII.
    context = {'poolsync': json.dumps(owner)}
    return {'ip-address': address, 'subnet-id': SUBNET, 'hw-address': mac, 'valid-lft': FOREVER, 'user-context': context}


def by_mac(mac):
    return {'identifier-type': 'hw-address', 'identifier': mac, 'subnet-id': SUBNET}


def find(mac):
    lease = re.fullmatch('02(:[0-9a-f]{2}){5}', mac) and kea('lease4-get', by_mac(mac))
    if not lease or not is_block(lease):
        raise Fault('gone', 'Kea has no such lease')
    return lease


def order(request):
    if (request['family'], request['size']) != (4, 1):
        raise Fault('refused', 'only single IPv4 addresses are offered')
    taken = [span(each['ip-address']) for each in all_leases() + host_reservations() if 'ip-address' in each]
    taken += map(span, request['avoid'])
    for number in span(request['cidr']) if request.get('cidr') else RANGE:
        if number not in RANGE or any(number in each for each in taken):
            continue
        # The block's id is a random, locally administered MAC. An address would name the next lease of it too.
        lease = lease_for(str(IPv4Address(number)), (b'\x02' + os.urandom(5)).hex(':'), request['owner'])
        try:
            kea('lease4-add', lease)
            return block_of(lease)
        except Fault as fault:
            if fault.args[0] != 'exhausted':  # Otherwise a DHCP client was quicker, and the next address may do.
                raise
    raise Fault('exhausted', f"Kea has no free address in {request.get('cidr') or os.environ['KEA_RANGE']}")


def route(method, path, body):
    match method, [unquote(part) for part in path.split('/')[1:]]:
        case 'GET', ['v1', 'offer']:
            families = [{'family': 4, 'smallestBlock': 1, 'largestBlock': 1}]
            ranges = [f'{IPv4Address(RANGE[0])}-{IPv4Address(RANGE[-1])}']
            return 200, {'account': f'kea {NAME} subnet {SUBNET}', 'billed': False, 'families': families, 'ranges': ranges}
        case 'GET', ['v1', 'blocks']:
            return 200, {'blocks': [block_of(lease) for lease in all_leases() if is_block(lease)]}
        case 'POST', ['v1', 'blocks']:
            return 201, order(json.loads(body))
        case 'GET', ['v1', 'blocks', mac]:
            return 200, block_of(find(mac))
        case 'PUT', ['v1', 'blocks', mac, 'owner']:
            lease = lease_for(find(mac)['ip-address'], mac, json.loads(body))
            kea('lease4-update', lease)
            return 200, block_of(lease)
        case 'DELETE', ['v1', 'blocks', mac]:
            kea('lease4-del', by_mac(find(mac)['hw-address']))
            return 204, None
    raise Fault('refused', 'no such call')


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def answer(self):
        try:
            body = self.rfile.read(int(self.headers.get('Content-Length', 0)))
            if TOKEN and not hmac.compare_digest(self.headers.get('Authorization', '').encode(), f'Bearer {TOKEN}'.encode()):
                raise Fault('credentials', 'wrong token')
            status, reply = route(self.command, urlsplit(self.path).path, body)
        except Exception as error:
            fault, message = error.args if isinstance(error, Fault) else ('unclear', repr(error))
            status, reply = STATUS[fault], {'fault': fault, 'message': message}
        self.send_response(status)
        self.send_header('Content-Type', 'application/json')
        self.end_headers()
        self.wfile.write(b'' if reply is None else json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = do_DELETE = answer


try:
    URL, SUBNET, RANGE = os.environ['KEA_URL'], int(os.environ['KEA_SUBNET_ID']), span(os.environ['KEA_RANGE'])
    if not RANGE:
        raise ValueError('the range ends before it starts')
except (KeyError, ValueError) as error:
    sys.exit(f'Set KEA_URL, KEA_SUBNET_ID and KEA_RANGE as README.md says: {error!r}')
NAME = os.environ.get('KEA_NAME', 'dhcp4')
LOGIN, TOKEN = (os.environ.get(name, '').strip() for name in ('KEA_LOGIN', 'WEBHOOK_TOKEN'))

signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # As a container's first process, it would ignore the signal.
ThreadingHTTPServer(('127.0.0.1', int(os.environ.get('PORT', 9151))), Handler).serve_forever()
