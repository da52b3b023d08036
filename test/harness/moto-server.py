"""Serves moto on loopback, and answers each line of input, [service, call, arguments], with a line of JSON."""

import itertools
import json
import logging
import sys
import threading

import boto3
from moto.ec2.models import elastic_network_interfaces, instances, launch_templates
from moto.ec2.responses.security_groups import SecurityGroups
from moto.server import ThreadedMotoServer

# Public addresses come from a range that is kept for documentation.
hosts = itertools.count(10)
elastic_network_interfaces.random_public_ip = lambda: f"198.51.100.{next(hosts)}"

# Where moto 5.1 answers otherwise than AWS, a second plan would not be empty.
prepare_cards = instances.Instance.prep_nics
add_version = launch_templates.LaunchTemplate.create_version


def with_groups_of_first_card(instance, *args, **options):
    prepare_cards(instance, *args, **options)
    instance.security_groups = instance.security_groups or list(instance.nics[0].group_set)


def without_own_tags(template, data, *args, **options):
    kept = [each for each in data.get("TagSpecifications", []) if each["ResourceType"] != "launch-template"]
    return add_version(template, {**data, "TagSpecifications": kept}, *args, **options)


# AWS frees a terminated instance's address for its replacement.
terminate = instances.Instance.terminate


def freeing_addresses(instance):
    for address in instance._private_ips if instance.subnet_id else []:
        instance.ec2_backend.get_subnet(instance.subnet_id).del_subnet_ip(address)
    return terminate(instance)


# A test may hold back the answers to requests that have already made their firewall rules.
authorize = SecurityGroups.authorize_security_group_ingress
answering, held = threading.Event(), []
answering.set()


def answering_late(request):
    answer = authorize(request)
    held.append(request)
    answering.wait()
    return answer


class Answers:
    def hold(self):
        held.clear()
        answering.clear()
        return {}

    def count(self):
        return {"held": len(held)}

    def release(self):
        answering.set()
        return {}


SecurityGroups.authorize_security_group_ingress = answering_late
instances.Instance.terminate = freeing_addresses
instances.Instance.prep_nics = with_groups_of_first_card
launch_templates.LaunchTemplate.create_version = without_own_tags

logging.getLogger("werkzeug").setLevel(logging.ERROR)
port, region = int(sys.argv[1]), sys.argv[2]
ThreadedMotoServer("127.0.0.1", port, verbose=False).start()
clients = {"answers": Answers()}
for line in sys.stdin:
    service, call, arguments = json.loads(line)
    if service not in clients:
        clients[service] = boto3.client(service, endpoint_url=f"http://127.0.0.1:{port}", region_name=region)
    try:
        answer = getattr(clients[service], call)(**arguments)
    except Exception as error:
        answer = {"failure": str(error)}
    print(json.dumps(answer, default=str), flush=True)
