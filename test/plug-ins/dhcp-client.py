"""Asks the DHCP server on 127.0.0.1 for an address, through a relay on 127.0.0.2, and prints the one that is leased.

Usage: dhcp-client.py MAC WISHED_ADDRESS. It prints nothing if no address is offered.
"""
import os
import socket
import sys

DISCOVER, REQUEST, ACK = 1, 3, 5
SERVER, RELAY = '127.0.0.1', '127.0.0.2'
mac, wish = bytes.fromhex(sys.argv[1].replace(':', '')), socket.inet_aton(sys.argv[2])
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.bind((RELAY, 67))
link.settimeout(3)


def exchange(kind, address, options=b''):
    header = bytes([1, 1, 6, 1]) + os.urandom(4) + bytes(16) + socket.inet_aton(RELAY) + mac.ljust(208, b'\0')
    link.sendto(header + bytes([99, 130, 83, 99, 53, 1, kind, 50, 4]) + address + options + b'\xff', (SERVER, 67))
    return link.recv(1500)


try:
    offered = exchange(DISCOVER, wish)[16:20]
except TimeoutError:
    sys.exit()
reply = exchange(REQUEST, offered, bytes([54, 4]) + socket.inet_aton(SERVER))
assert bytes([53, 1, ACK]) in reply[240:], 'the offer was not acknowledged'
print(socket.inet_ntoa(reply[16:20]))
