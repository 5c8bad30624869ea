package api

import (
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/broker"
)

var chartParameters = []string{"lengths_age", "lengths_incr", "msg_rates_age", "msg_rates_incr"}

// routes returns every route. Of two that match a path, the first holds.
func routes() []route {
	return slices.Concat(nodeRoutes(), featureRoutes(), definitionRoutes(), healthRoutes(), queueRoutes(), taskRoutes(), streamRoutes(), exchangeRoutes(),
		scheduledRoutes(), bindingRoutes("q/{queue}", "a queue"), bindingRoutes("e/{exchange}", "an exchange"), clientRoutes(), accountRoutes(),
		policyRoutes("policies", broker.KindPolicy, policymaker), policyRoutes("operator-policies", broker.KindOperatorPolicy, administrator),
		shovelRoutes(), settingRoutes())
}

func nodeRoutes() []route {
	return []route{
		on("GET openapi.json", anyone, "This document", getOpenAPI),
		on("GET login", anyone, "Who is logged in, if anyone", getLogin),
		onBody("POST login", anyone, "Log in for a cookie", logIn),
		on("POST logout", anyone, "End the cookie's login", logOut),
		on("GET oauth/login", anyone, "Send a browser to the provider of tokens", beginProviderLogin),
		on("GET oauth/callback", anyone, "Take a browser back from the provider, and log it in", finishProviderLogin),
		on("GET whoami", member, "The user who calls", whoami),
		onBody("POST rights/{vhost}", member, "Tell what the user who calls may do with some names", getRights),
		on("GET overview", member, "Versions, listeners and totals", getOverview, chartParameters...),
		on("GET nodes", monitor, "List the nodes", listOf(nodes)),
		on("GET nodes/{name}", monitor, "A node", oneOf(nodes), "memory"),
		on("GET nodes/{name}/memory", monitor, "A node's use of memory, in bytes", getMemory),
		on("GET nodes/{name}/memory/relative", monitor, "A node's use of memory, in percent", getRelativeMemory),
		onBody("PUT nodes/{name}", administrator, "Let a node join the cluster", addNode),
		on("DELETE nodes/{name}", administrator, "Take a node out of the cluster", removeNode),
		on("POST nodes/{name}/lead", administrator, "Begin to hand a node the lead of a shard", transferLead, "shard"),
		on("GET shards", monitor, "List the shards", listOf(shards)),
		onBody("POST shards", administrator, "Add shards, and answer once they take vhosts", addShards),
		on("GET shards/{id}", monitor, "A shard", oneOf(shards)),
		on("DELETE shards/{id}", administrator, "Remove a shard that has no vhosts", removeShard),
		on("GET rebalance/replicas", monitor, "List the moves of replicas that are left", listSteps(false)),
		on("POST rebalance/replicas", administrator, "Begin to spread the replicas evenly", rebalanceReplicas),
		on("POST dry-run/rebalance/replicas", administrator, "Tell how the replicas would be spread", listSteps(true)),
		on("GET cluster-name", member, "The cluster's name", getClusterName),
		onBody("PUT cluster-name", administrator, "Name the cluster", putClusterName),
		on("GET audit", administrator, "List who did what, the newest first", listAudit),
		on("GET backup", administrator, "Copy everything, messages too", getBackup),
	}
}

func featureRoutes() []route {
	return []route{
		on("GET version", anyone, "The version of RabbitMQ whose API this is", getVersion),
		on("GET feature-flags", member, "List feature flags", listFeatureFlags),
		on("PUT feature-flags/{name}/enable", administrator, "Accept a feature flag; all are on", enableFeatureFlag),
		on("GET deprecated-features", member, "List the features that RabbitMQ is retiring", listDeprecatedFeatures),
		on("GET deprecated-features/used", member, "List those of them that are in use", listUsedDeprecatedFeatures),
		on("GET extensions", member, "List the web UI's plugins; there are none", listExtensions),
		on("GET auth", anyone, "Whether the broker takes tokens", getAuthSettings),
		on("GET auth/hash_password/{password}", administrator, "Hash a password for definitions", hashPassword),
		on("POST vhosts/{vhost}/start/{name}", administrator, "Start a vhost on a node; it always runs", startVHost),
		on("POST rebalance/queues", administrator, "Accept a call to spread queues; they go with their vhosts", rebalanceQueues),
	}
}

func definitionRoutes() []route {
	return []route{
		on("GET definitions", administrator, "Export everything but messages", exportDefinitions, "download"),
		onDefinitions("POST definitions", "Import definitions in one step", importDefinitions),
		on("GET definitions/{vhost}", administrator, "Export a vhost", exportDefinitions, "download"),
		onDefinitions("POST definitions/{vhost}", "Import into a vhost", importDefinitions),
		onDefinitions("POST dry-run/definitions", "Tell what an import would leave out", tryImport),
		onDefinitions("POST dry-run/definitions/{vhost}", "Tell what an import into a vhost would leave out", tryImport),
		on("GET all-configuration", administrator, "Export definitions, by their old name", exportDefinitions, "download"),
		onDefinitions("POST all-configuration", "Import definitions, by their old name", importDefinitions),
	}
}

func healthRoutes() []route {
	all := []route{
		on("GET /healthz", anyone, "Whether the store works", checkAlive),
		on("GET /readyz", anyone, "Whether the broker takes clients", checkProbe, "caught-up"),
		on("GET aliveness-test/{vhost}", member, "Whether a vhost takes clients", checkReady),
		on("GET healthchecks/node", member, "Whether the broker takes clients, always with 200", checkNode),
		on("GET healthchecks/node/{name}", member, "Whether a node runs, always with 200", checkNode),
		on("GET health/checks/alarms", member, "Whether no alarm is in effect", checkAlarms),
		on("GET health/checks/local-alarms", member, "Whether no alarm is in effect", checkAlarms),
		on("GET health/checks/port-listener/{port}", member, "Whether a port has a listener", checkPort),
		on("GET health/checks/protocol-listener/{protocols}", member, "Whether protocols have listeners", checkProtocols),
		on("GET health/checks/certificate-expiration/{within}/{unit}", member, "Whether the certificate lasts so long", checkCertificate),
		on("GET health/checks/node-is-quorum-critical", member, "Whether a cluster could lose a node", checkSpareNode),
	}
	// These checks tell apart what is all one here: a queue is led with its shard.
	const leaderless = "quorum-queues-without-elected-leaders/"
	for _, check := range []string{
		"virtual-hosts", "is-in-service", "ready-to-serve-clients", "below-node-connection-limit",
		"node-is-mirror-sync-critical", "metadata-store/initialized", "metadata-store/initialized/with-data",
		"reached-target-cluster-size", leaderless + "all-vhosts", leaderless + "all-vhosts/pattern/{pattern}",
		leaderless + "vhost/{vhost}", leaderless + "vhost/{vhost}/pattern/{pattern}",
	} {
		if check == "virtual-hosts" || strings.HasPrefix(check, leaderless) {
			all = append(all, on("GET health/checks/"+check, member, "Whether every vhost takes clients", checkServed))
		} else {
			all = append(all, on("GET health/checks/"+check, member, "Whether the broker takes clients", checkReady))
		}
	}
	return all
}

func queueRoutes() []route {
	const one = "queues/{vhost}/{queue}"
	return []route{
		on("GET queues", member, "List queues", listQueues, chartParameters...),
		on("GET queues/detailed", member, "List queues", listDetailedQueues, chartParameters...),
		on("GET queues/{vhost}", member, "List a vhost's queues", listQueues, chartParameters...),
		on("GET "+one, member, "A queue, with its consumers and settings", getQueue, chartParameters...),
		onBody("PUT "+one, member, "Declare a queue", putQueue),
		on("DELETE "+one, member, "Delete a queue", deleteQueue, "if-empty", "if-unused"),
		on("DELETE dry-run/"+one, member, "Tell what depends on a queue", tryDeleteQueue),
		on("DELETE "+one+"/contents", member, "Purge a queue", purgeQueue),
		on("GET "+one+"/bindings", member, "List the bindings to a queue", listBindings(bindingsToDestination)),
		onBody("POST "+one+"/get", member, "Take messages, and settle or requeue them", getMessages),
		on("GET "+one+"/messages", member, "Browse and search messages without touching them", browse, browseParameters...),
		onBody("POST "+one+"/messages/delete", member, "Delete chosen messages", deleteMessages),
		onBody("POST "+one+"/messages/move", member, "Move chosen messages to a queue or an exchange", moveMessages),
		onBody("POST "+one+"/messages/retry", member, "End the wait of chosen retries", retryMessages),
		onBody("POST "+one+"/replay", member, "Send dead letters back to where they died", replay),
		on("POST "+one+"/pause", member, "Stop a queue's deliveries", setPaused(true)),
		on("POST "+one+"/resume", member, "Resume a queue's deliveries", setPaused(false)),
		onBody("POST "+one+"/sqs", member, "Change a queue's SQS attributes and tags", changeSQS),
	}
}

func taskRoutes() []route {
	return []route{
		on("GET tasks/{vhost}", observer, "List the tasks that run, or have ended lately", listTasks),
		on("GET tasks/{vhost}/{id}", observer, "A task, with its progress", getTask),
		on("DELETE tasks/{vhost}/{id}", member, "Cancel a task", cancelTask),
	}
}

func streamRoutes() []route {
	const groups = "streams/{vhost}/{stream}/groups"
	return []route{
		on("GET "+groups, member, "List a stream's consumer groups", listGroups),
		onBody("PUT "+groups+"/{group}", member, "Set a group's position", moveGroup),
		on("DELETE "+groups+"/{group}", member, "Forget a group", deleteGroup),
	}
}

func exchangeRoutes() []route {
	const one = "exchanges/{vhost}/{exchange}"
	return []route{
		on("GET exchanges", member, "List exchanges", listExchanges),
		on("GET exchanges/{vhost}", member, "List a vhost's exchanges", listExchanges),
		on("GET "+one, member, "An exchange", getExchange),
		onBody("PUT "+one, member, "Declare an exchange", putExchange),
		on("DELETE "+one, member, "Delete an exchange", deleteExchange, "if-unused"),
		on("GET "+one+"/bindings/source", member, "List the bindings from an exchange", listBindingsFromExchange),
		on("GET "+one+"/bindings/destination", member, "List the bindings to an exchange", listBindings(bindingsToDestination)),
		onBody("POST "+one+"/publish", member, "Publish a message", publish),
		onBody("POST "+one+"/explain", member, "Tell where a message would go, and why", explain),
		on("GET "+one+"/tail", member, "Watch the messages that pass an exchange", tail, "routing_key", "truncate", "encoding"),
		on("GET bindings", member, "List bindings", listAllBindings),
		on("GET bindings/{vhost}", member, "List a vhost's bindings", listAllBindings),
	}
}

func bindingRoutes(destination, described string) []route {
	between := "bindings/{vhost}/e/{source}/" + destination
	return []route{
		on("GET "+between, member, "List the bindings from an exchange to "+described, listBindings(bindingsBetween)),
		onBody("POST "+between, member, "Bind "+described, bind),
		on("GET "+between+"/{properties_key}", member, "A binding to "+described, getBinding),
		on("DELETE "+between+"/{properties_key}", member, "Unbind "+described, unbind),
	}
}

func scheduledRoutes() []route {
	const all = "scheduled/{vhost}"
	return []route{
		on("GET "+all, member, "List waiting messages by due time", listScheduled, scheduledParameters...),
		on("DELETE "+all, member, "Cancel the waiting messages that match some filters", cancelScheduled, scheduledFilters...),
		on("GET "+all+"/forecast", member, "Count waiting messages by when they are due", forecastScheduled, "period", "periods", "exchange"),
		on("DELETE "+all+"/{id}", member, "Cancel a waiting message", withScheduled(cancelScheduledMessage)),
		on("POST "+all+"/{id}/release", member, "Deliver a waiting message now", withScheduled(broker.Scheduled.Release)),
		onBody("POST "+all+"/{id}/reschedule", member, "Give a waiting message, or a series' next run, another time", reschedule),
		on("POST "+all+"/{id}/pause", member, "Stop the runs of a series", steerScheduled(broker.Scheduled.Pause)),
		on("POST "+all+"/{id}/resume", member, "Resume the runs of a series", steerScheduled(broker.Scheduled.Resume)),
		on("POST "+all+"/{id}/run", member, "Run a series once now, and keep its next run", withScheduled(broker.Scheduled.RunNow)),
	}
}

func clientRoutes() []route {
	return []route{
		on("GET connections", member, "List connections", listConnections, "contains"),
		on("GET connections/username/{user}", member, "List a user's connections", listConnections, "contains"),
		on("DELETE connections/username/{user}", member, "Close a user's connections", closeConnections),
		on("GET connections/{connection}", member, "A connection, with its counts of messages", onConnection(getConnection)),
		on("DELETE connections/{connection}", member, "Close a connection", closeConnections),
		on("GET connections/{connection}/channels", member, "List a connection's channels", listChannels),
		on("GET connections/{connection}/consumers", member, "List a connection's consumers", onConnection(listConnectionConsumers)),
		on("GET connections/{connection}/subscriptions", member, "List an MQTT connection's subscriptions", onConnection(listSubscriptions)),
		on("GET connections/{connection}/temporary-queues", member, "List the queues that end with a connection", onConnection(listTemporaryQueues)),
		on("GET vhosts/{vhost}/connections", member, "List a vhost's connections", listConnections, "contains"),
		on("GET vhosts/{vhost}/channels", member, "List a vhost's channels", listChannels),
		on("GET channels", member, "List channels", listChannels),
		on("GET channels/{channel}", member, "A channel, with its consumers", getChannel),
		on("GET consumers", member, "List consumers", listConsumers),
		on("GET consumers/{vhost}", member, "List a vhost's consumers", listConsumers),
	}
}

func accountRoutes() []route {
	const grant, topicGrant = "permissions/{vhost}/{user}", "topic-permissions/{vhost}/{user}"
	return []route{
		on("GET vhosts", member, "List vhosts", listVHosts, chartParameters...),
		on("GET vhosts/{vhost}", administrator, "A vhost", getVHost, chartParameters...),
		onBody("PUT vhosts/{vhost}", provisioner, "Create or describe a vhost", putVHost),
		on("DELETE vhosts/{vhost}", administrator, "Delete a vhost, with all that is in it", deleteVHost),
		onBody("POST vhosts/{vhost}/move", administrator, "Begin to move a vhost to another shard", moveVHost),
		on("POST vhosts/{vhost}/deletion/protection", administrator, "Protect a vhost from deletion", setProtected(true)),
		on("DELETE vhosts/{vhost}/deletion/protection", administrator, "Let a vhost be deleted again", setProtected(false)),
		on("GET vhosts/{vhost}/permissions", administrator, "List a vhost's permissions", listGrants(permissions)),
		on("GET vhosts/{vhost}/topic-permissions", administrator, "List a vhost's topic permissions", listGrants(topicPermissions)),
		on("GET users", administrator, "List users", listOf(users)),
		on("GET users/without-permissions", administrator, "List the users who have no vhost", listOf(usersWithoutPermissions)),
		onBody("POST users/bulk-delete", administrator, "Delete users", deleteUsers),
		on("GET users/{user}", administrator, "A user", oneOf(users)),
		onBody("PUT users/{user}", administrator, "Create or change a user", putUser),
		on("DELETE users/{user}", administrator, "Delete a user", deleteUser),
		on("GET users/{user}/permissions", administrator, "List a user's permissions", listGrants(permissions)),
		on("GET users/{user}/topic-permissions", administrator, "List a user's topic permissions", listGrants(topicPermissions)),
		on("GET users/{user}/access-keys", administrator, "List a user's access keys", listGrants(accessKeys)),
		onBody("POST users/{user}/access-keys", administrator, "Make an access key, and show its secret this once", addAccessKey),
		on("DELETE users/{user}/access-keys/{id}", administrator, "Delete an access key", deleteAccessKey),
		on("GET access-keys", administrator, "List access keys", listGrants(accessKeys)),
		on("GET permissions", administrator, "List permissions", listGrants(permissions)),
		on("GET "+grant, administrator, "A user's permission in a vhost", oneOf(permissions)),
		onBody("PUT "+grant, provisioner, "Set a permission", putPermission),
		on("DELETE "+grant, administrator, "Revoke a permission", remove(broker.KindPermission)),
		on("GET topic-permissions", administrator, "List topic permissions", listGrants(topicPermissions)),
		on("GET "+topicGrant, administrator, "A user's topic permissions in a vhost", getTopicPermissions),
		onBody("PUT "+topicGrant, provisioner, "Set a topic permission", putTopicPermission),
		on("DELETE "+topicGrant, administrator, "Delete a user's topic permissions in a vhost", deleteTopicPermissions),
		on("DELETE "+topicGrant+"/{name}", administrator, "Delete the topic permission for one exchange", remove(broker.KindTopicPermission)),
	}
}

func policyRoutes(all string, kind broker.Kind, editor audience) []route {
	one, noun := all+"/{vhost}/{name}", string(kind)
	return []route{
		on("GET "+all, member, "List every "+noun, listOf(policies(kind))),
		on("GET "+all+"/{vhost}", member, "List every "+noun+" of a vhost", listOf(policies(kind))),
		on("GET "+one, member, "One "+noun, oneOf(policies(kind))),
		onBody("PUT "+one, editor, "Set one "+noun, putPolicy(kind)),
		on("DELETE "+one, editor, "Delete one "+noun, remove(kind)),
		onBody("PUT dry-run/"+one, editor, "Tell what setting one "+noun+" would do", tryPutPolicy(kind)),
		on("DELETE dry-run/"+one, editor, "Tell what deleting one "+noun+" would do", tryDeletePolicy(kind)),
	}
}

func shovelRoutes() []route {
	const one = "shovels/vhost/{vhost}/{name}"
	return []route{
		onBody("PUT parameters/shovel/{vhost}/{name}", policymaker, "Set a shovel, and start it", putShovel),
		on("DELETE parameters/shovel/{vhost}/{name}", policymaker, "Delete a shovel", deleteShovel),
		on("GET shovels", observer, "List shovels, with their states", listOf(shovels)),
		on("GET shovels/{vhost}", observer, "List a vhost's shovels", listOf(shovels)),
		on("GET "+one, observer, "A shovel's state", oneOf(shovels)),
		on("DELETE "+one, policymaker, "Delete a shovel", deleteShovel),
		on("DELETE "+one+"/restart", policymaker, "Have a shovel connect anew", restartShovel),
		on("POST "+one+"/start", policymaker, "Start a shovel, with the rights of the user who calls", startShovel),
		on("POST "+one+"/stop", policymaker, "Stop a shovel, and keep it", stopShovel),
	}
}

func settingRoutes() []route {
	return []route{
		on("GET vhost-limits", observer, "List the limits of vhosts", listVHostLimits),
		on("GET vhost-limits/{vhost}", observer, "A vhost's limits", listVHostLimits),
		onBody("PUT vhost-limits/{vhost}/{name}", administrator, "Set max-connections or max-queues", putLimit),
		on("DELETE vhost-limits/{vhost}/{name}", administrator, "Lift a vhost's limit", deleteLimit),
		on("GET user-limits", member, "List the limits of users", listUserLimits),
		on("GET user-limits/{user}", member, "A user's limits", listUserLimits),
		onBody("PUT user-limits/{user}/{name}", administrator, "Set max-connections or max-channels", putLimit),
		on("DELETE user-limits/{user}/{name}", administrator, "Lift a user's limit", deleteLimit),
		on("GET global-parameters", policymaker, "List global parameters", listOf(globalParameters)),
		on("GET global-parameters/{name}", policymaker, "A global parameter", oneOf(globalParameters)),
		onBody("PUT global-parameters/{name}", policymaker, "Set a global parameter", putGlobalParameter),
		on("DELETE global-parameters/{name}", policymaker, "Delete a global parameter", deleteGlobalParameter),
		on("GET parameters", policymaker, "List shovels, operator policies and vhost limits as parameters", listOf(parameters)),
		on("GET parameters/{component}", policymaker, "List a component's parameters", listOf(parameters)),
		on("GET parameters/{component}/{vhost}", policymaker, "List a component's parameters in a vhost", listOf(parameters)),
		on("GET parameters/{component}/{vhost}/{name}", policymaker, "A parameter", oneOf(parameters)),
		// Operator policies and vhost limits are there to restrict policymakers, who therefore may not change them.
		onBody("PUT parameters/{component}/{vhost}/{name}", administrator, "Set an operator policy, or all of a vhost's limits", putParameter),
		on("DELETE parameters/{component}/{vhost}/{name}", administrator, "Delete an operator policy, or all of a vhost's limits", deleteParameter),
	}
}
