"""The groups of workloads. Each group is printed as one table."""

from benchmarks.engine import edi_and_multi_record, irregular_files, operations, regular_workloads

WORKLOAD_GROUPS = {
    "core": regular_workloads.CORE_WORKLOADS,
    "types-and-formats": regular_workloads.TYPE_AND_FORMAT_WORKLOADS,
    "irregular-operations": operations.IRREGULAR_OPERATION_WORKLOADS,
    "nodes-and-methods": operations.NODE_AND_METHOD_WORKLOADS,
    "documents": edi_and_multi_record.EDI_AND_MULTI_RECORD_WORKLOADS,
    "irregular-files": irregular_files.IRREGULAR_FILE_WORKLOADS,
    "other-formats": irregular_files.OTHER_FORMAT_WORKLOADS,
    "scaling": regular_workloads.SCALING_WORKLOADS,
}
