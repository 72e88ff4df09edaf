# Loaded once, before the workers fork: makes the users and their tokens, and imports every view.
import gc
import json
import os

from netbox.wsgi import application  # Sets Django up, so it comes before the models.

from core.models import ObjectType
from django.db import connections
from django.urls import reverse
from users.models import Group, ObjectPermission, Token, User


def grant(user, actions, *models, constraints=None):
    permission = ObjectPermission.objects.create(name=' '.join(models), actions=actions, constraints=constraints)
    permission.users.add(user)
    permission.object_types.set(ObjectType.objects.get_by_natural_key(*model.split('.')) for model in models)


def token(user, version=2, **fields):
    made = Token(user=user, version=version, **fields)
    made.save()
    return f'nbt_{made.key}.{made.token}' if version == 2 else made.token


admin = User.objects.create(username='admin', is_superuser=True)

# Exactly the permissions that release 0.1.0 asked for.
poolsync = User.objects.create(username='poolsync')
grant(poolsync, ['view', 'add', 'change', 'delete'], 'ipam.prefix')
grant(poolsync, ['view'], 'ipam.ipaddress', 'ipam.iprange', 'ipam.vrf', 'tenancy.tenant')

prefixes_only = User.objects.create(username='prefixes-only')
grant(prefixes_only, ['view', 'add', 'change', 'delete'], 'ipam.prefix')


def like_poolsync(name, on_prefixes):
    user = User.objects.create(username=name)
    grant(user, on_prefixes, 'ipam.prefix')
    grant(user, ['view'], 'ipam.ipaddress', 'ipam.iprange')
    return user


# Also what docs/providers/netbox.md lists for hideAddresses, role and scope.
every_setting = like_poolsync('every-setting', ['view', 'add', 'change', 'delete'])
grant(every_setting, ['add', 'delete'], 'ipam.iprange')
grant(every_setting, ['view'], 'ipam.vrf', 'ipam.role', 'dcim.region', 'dcim.sitegroup', 'dcim.site', 'dcim.location')

no_delete = like_poolsync('no-delete', ['view', 'add', 'change'])

constrained = like_poolsync('constrained', ['view', 'add', 'change'])
grant(constrained, ['delete'], 'ipam.prefix', constraints={'status': 'container'})

one_tenant = User.objects.create(username='one-tenant')
grant(one_tenant, ['view', 'add', 'change', 'delete'], 'ipam.prefix', constraints={'tenant__isnull': True})
grant(one_tenant, ['view'], 'ipam.ipaddress', 'ipam.iprange', constraints={'tenant__slug': 'ours'})

in_group = User.objects.create(username='in-group')
group = Group.objects.create(name='poolsync')
group.object_permissions.set(poolsync.object_permissions.all())
in_group.groups.add(group)

with open(os.environ['TOKENS_FILE'], 'w') as file:
    json.dump(
        {
            'admin': token(admin),
            'v2': token(poolsync),
            'v1': token(poolsync, version=1),
            'readOnly': token(poolsync, write_enabled=False),
            'everySetting': token(every_setting),
            'noDelete': token(no_delete),
            'constrained': token(constrained),
            'oneTenant': token(one_tenant),
            'inGroup': token(in_group),
            'prefixesOnly': token(prefixes_only),
        },
        file,
    )

reverse('api-root')
connections.close_all()

# Spares each request the collector's walk over all that is loaded by now.
gc.freeze()
gc.set_threshold(50_000)
