# Temporal's settings for the Compose cluster. The server rereads this file while it runs.
frontend.enableServerVersionCheck: [{value: false}]
# The default of 10 list requests a second is too few for a dashboard beside a batch.
frontend.namespaceRPS.visibility: [{value: 1000}]
# Everyone who watches a run holds a long poll, and the default allows 1,200.
frontend.namespaceCount: [{value: 10000}]
# The default of 20 polls a second adds up to 50 ms to every step of a run.
history.transferProcessorMaxPollRPS: [{value: 1000}]
system.enableActivityEagerExecution: [{value: true}]
# Lets a worker use the search attributes as soon as they are registered.
system.forceSearchAttributesCacheRefreshOnRead: [{value: true}]
