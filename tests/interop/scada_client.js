// Uses the services that a SCADA needs.
// Usage: node scada_client.js URL USER PASSWORD PKI_DIRECTORY
// The last line of output holds the results as JSON.
const ua = require("node-opcua");

const [url, userName, password, rootFolder] = process.argv.slice(2);
const toNodeId = (name) => `ns=2;s=${name}`;
const ALARM = "tanks.Alarms.tank2_high";
const [DISTANT_PAST, DISTANT_FUTURE] = [new Date("2000-01-01"), new Date("2100-01-01")];

const roundLevels = ({ historyData }) => historyData.dataValues.map(
  ({ value, statusCode }) => (statusCode.isBad() ? statusCode.name : Math.round(value.value)));

async function waitUntil(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 20));
}

async function browseTree(session, nodeId, nodeIds) {
  const { references } = await session.browse({
    nodeId,
    referenceTypeId: "HierarchicalReferences",
    includeSubtypes: true,
    resultMask: 63,
  });
  for (const reference of references.filter((entry) => entry.nodeId.namespace === 2)) {
    nodeIds.push(reference.nodeId.value);
    await browseTree(session, reference.nodeId, nodeIds);
  }
  return nodeIds;
}

async function monitorTag(subscription, name) {
  const values = [];
  const target = { nodeId: toNodeId(name), attributeId: ua.AttributeIds.Value };
  const item = ua.ClientMonitoredItem.create(
    subscription, target, { samplingInterval: 0, queueSize: 10 }, ua.TimestampsToReturn.Both);
  item.on("changed", (value) => values.push(value.value.value));
  await waitUntil(() => values.length);
  return values;
}

async function inspectAddressSpace(session) {
  const level = toNodeId("tanks.Signals.level2");
  await session.extractNamespaceDataType();
  const path = ua.makeBrowsePath("RootFolder", "/Objects/2:tanks/2:Alarms/2:tank2_high.ActiveState.Id");
  const [{ targetId }] = (await session.translateBrowsePath(path)).targets;
  const [registered] = await session.registerNodes([targetId]);
  const [active, namespaces, part] = await session.read([
    { nodeId: registered }, { nodeId: "i=2255", indexRange: "1:2" }, { nodeId: level, indexRange: "0" },
  ]);
  await session.unregisterNodes([registered]);
  const { methodId } = await ua.findMethodId(session, toNodeId(ALARM), "Acknowledge");
  return {
    limit: (await ua.readOperationLimits(session)).maxNodesPerRead,
    type: ua.DataType[await session.getBuiltInDataType(ua.coerceNodeId(level))],
    active: active.value.value,
    ranges: [namespaces.value.value[1], part.statusCode.name],
    arguments: (await session.getArgumentDefinition(methodId)).inputArguments.map((entry) => entry.name),
  };
}

async function readProcessedHistory(session) {
  const level = { nodeId: toNodeId("tanks.Signals.level2") };
  const read = async (target, historyReadDetails) => (await session.historyRead(
    new ua.HistoryReadRequest({ nodesToRead: [target], historyReadDetails }))).results[0];
  const [first] = (await session.readHistoryValue(
    level, DISTANT_PAST, DISTANT_FUTURE, { returnBounds: false })).historyData.dataValues;
  const addSeconds = (seconds) => new Date(first.sourceTimestamp.getTime() + 1000 * seconds);
  const filter = ua.constructEventFilter(["Message"]);
  const eventHistory = await read(
    { nodeId: "i=2253" }, new ua.ReadEventDetails({ startTime: DISTANT_PAST, endTime: DISTANT_FUTURE, filter }));
  return {
    maxima: roundLevels(await session.readAggregateValue(
      level, addSeconds(0), addSeconds(15), ua.AggregateFunction.Maximum, 5000)),
    atTime: roundLevels(await read(level, new ua.ReadAtTimeDetails({ reqTimes: [addSeconds(2.5)] }))),
    events: eventHistory.historyData.events.map((entry) => entry.eventFields[0].value.text),
  };
}

async function runScenario(session) {
  const results = { nodes: await browseTree(session, "ObjectsFolder", []) };
  results.addressSpace = await inspectAddressSpace(session);
  results.processedHistory = await readProcessedHistory(session);
  const analog = await ua.readUAAnalogItem(session, toNodeId("tanks.Signals.level2"));
  results.analog = [analog.engineeringUnits.displayName.text, analog.engineeringUnitsRange.high];

  const subscription = await session.createSubscription2({
    requestedPublishingInterval: 20, requestedMaxKeepAliveCount: 50, publishingEnabled: true,
  });
  results.states = await monitorTag(subscription, "tanks.Diagnosis.State");
  results.setpoints = await monitorTag(subscription, "tanks.Control.level.Setpoint");
  results.writes = [];
  for (const value of [99, 18.5]) {
    const status = await session.write({
      nodeId: toNodeId("tanks.Control.level.Setpoint"),
      attributeId: ua.AttributeIds.Value,
      value: { value: { dataType: ua.DataType.Double, value } },
    });
    results.writes.push(status.name);
  }
  await waitUntil(() => results.setpoints.length > 1);

  const alarms = await ua.installAlarmMonitoring(session);
  await waitUntil(() => alarms.length);
  const [alarm] = alarms.alarms();
  results.alarms = alarms.alarms().map((entry) => [entry.conditionId.value, entry.fields.message.value.text]);
  results.acknowledged = (await alarm.acknowledge(session, "checked")).name;
  await waitUntil(() => alarm.fields.ackedState.id.value);
  results.unacknowledged = (await session.read({ nodeId: toNodeId(`${ALARM}.Unacknowledged`) })).value.value;
  await ua.uninstallAlarmMonitoring(session);

  results.history = [];
  let continuationPoint;
  do {
    const page = await session.readHistoryValue(
      { nodeId: toNodeId("tanks.Signals.level2"), continuationPoint },
      DISTANT_PAST, DISTANT_FUTURE, { numValuesPerNode: 4 });
    results.history.push(roundLevels(page));
    continuationPoint = page.continuationPoint;
  } while (continuationPoint && continuationPoint.length);
  return results;
}

async function main() {
  const clientCertificateManager = new ua.OPCUACertificateManager({ rootFolder });
  await clientCertificateManager.initialize();
  const client = ua.OPCUAClient.create({
    applicationName: "scada",
    clientCertificateManager,
    securityMode: ua.MessageSecurityMode.SignAndEncrypt,
    securityPolicy: ua.SecurityPolicy.Basic256Sha256,
    connectionStrategy: { maxRetry: 0 },
  });
  const login = { type: ua.UserTokenType.UserName, userName, password };
  return client.withSessionAsync({ endpointUrl: url, userIdentity: login }, runScenario);
}

main()
  .catch((error) => ({ error: error.message }))
  .then((results) => process.stdout.write(`\n${JSON.stringify(results)}\n`, () => process.exit()));
