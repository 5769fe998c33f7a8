// Executes one command for each JSON line on stdin, and prints each result as a JSON line.
// Usage: node conformance_client.js URL PKI_DIRECTORY
const readline = require("node:readline");
const ua = require("node-opcua");

const [url, rootFolder] = process.argv.slice(2);
const SERVER = "i=2253";
const EVENT_FIELDS = [
  "ConditionName", "ActiveState.Id", "AckedState.Id", "SuppressedOrShelved", "Retain", "Quality",
];
const toNodeId = (name) => `ns=2;s=${name}`;
const printLine = (topic, content) => console.log(JSON.stringify({ topic, content }));
const formatValue = ({ value, statusCode }) => [
  typeof value.value === "number" ? Math.round(value.value) : value.value, statusCode.name,
];

let session;
let subscription;
const items = {};

async function monitorAttribute(name, target, parameters, mode, format) {
  const item = ua.ClientMonitoredItem.create(
    subscription, target, { samplingInterval: 0, queueSize: 10, ...parameters },
    ua.TimestampsToReturn.Both, ua.MonitoringMode[mode]);
  items[name] = item;
  item.on("changed", (notification) => printLine(name, format(notification)));
  return new Promise((resolve) => {
    item.on("initialized", () => resolve("Good"));
    item.on("err", resolve);
  });
}

const commands = {
  async subscribe() {
    subscription = await session.createSubscription2({
      requestedPublishingInterval: 20, requestedMaxKeepAliveCount: 1000, publishingEnabled: true,
    });
  },
  readTag: async (name) => formatValue(await session.read({ nodeId: toNodeId(name) })),
  monitorTag(name, mode, percentDeadband) {
    const filter = percentDeadband && new ua.DataChangeFilter({
      trigger: ua.DataChangeTrigger.StatusValue,
      deadbandType: ua.DeadbandType.Percent,
      deadbandValue: percentDeadband,
    });
    const target = { nodeId: toNodeId(name), attributeId: ua.AttributeIds.Value };
    return monitorAttribute(name, target, { filter }, mode, formatValue);
  },
  monitorEvents: () => monitorAttribute(
    "events", { nodeId: SERVER, attributeId: ua.AttributeIds.EventNotifier },
    { filter: ua.constructEventFilter(EVENT_FIELDS) }, "Reporting",
    (fields) => fields.map(({ value }) => value?.name ?? value)),
  startReporting: async (name) =>
    (await items[name].setMonitoringMode(ua.MonitoringMode.Reporting)).name,
  refreshConditions: async () =>
    (await ua.callConditionRefresh(session, subscription.subscriptionId)).name,
  async readLastValues(name, numValuesPerNode) {
    const historyReadDetails = new ua.ReadRawModifiedDetails({
      endTime: new Date("2100-01-01"), numValuesPerNode, isReadModified: false, returnBounds: false,
    });
    const { results: [page] } = await session.historyRead(new ua.HistoryReadRequest(
      { nodesToRead: [{ nodeId: toNodeId(name) }], historyReadDetails }));
    return {
      values: page.historyData.dataValues.map((dataValue) => formatValue(dataValue)[0]),
      hasContinuationPoint: Boolean(page.continuationPoint?.length),
    };
  },
  async abandonBrowses(name, count) {
    session.requestedMaxReferencesPerNode = 1;
    let page;
    for (let index = 0; index < count; index += 1) page = await session.browse(toNodeId(name));
    const nextPage = await session.browseNext(page.continuationPoint, false);
    return [page.statusCode.name, nextPage.statusCode.name];
  },
  getSessionId: () => session.sessionId.toString(),
};

async function main() {
  const clientCertificateManager = new ua.OPCUACertificateManager({ rootFolder });
  await clientCertificateManager.initialize();
  const client = ua.OPCUAClient.create({ clientCertificateManager });
  await client.connect(url);
  session = await client.createSession();
  session.on("session_restored", () => printLine("restored", true));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line);
    printLine("result", (await commands[name](...args)) ?? null);
  }
}

main().catch((error) => {
  printLine("error", error.message);
  process.exit(1);
});
