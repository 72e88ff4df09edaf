# A throwaway NetBox on loopback. The secrets guard nothing.
import os

ALLOWED_HOSTS = ['127.0.0.1']
DATABASES = {
    'default': {
        'NAME': 'postgres',
        'USER': 'netbox',
        'PASSWORD': os.environ['PGPASSWORD'],
        'HOST': '127.0.0.1',
        'PORT': os.environ['PGPORT'],
        'CONN_MAX_AGE': 300,
    },
}
REDIS = {
    name: {
        'HOST': '127.0.0.1',
        'PORT': int(os.environ['REDIS_PORT']),
        'PASSWORD': os.environ['PGPASSWORD'],
        'DATABASE': number,
    }
    for number, name in enumerate(['tasks', 'caching'])
}
SECRET_KEY = 's' * 50
API_TOKEN_PEPPERS = {1: 'p' * 50}
# Small, so that a few dozen records take several pages.
MAX_PAGE_SIZE = 25
# NetBox otherwise calls its makers.
ISOLATED_DEPLOYMENT = True
CENSUS_REPORTING_ENABLED = False
RELEASE_CHECK_URL = None
# Statuses of a site's own, beside NetBox's.
FIELD_CHOICES = {
    'ipam.Prefix.status+': [(name, name, 'gray') for name in ('planned', 'in-use', 'retired')],
    'ipam.IPRange.status+': [('in-use', 'in-use', 'gray')],
}
