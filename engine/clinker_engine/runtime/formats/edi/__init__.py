"""The segment formats: X12, EDIFACT, HL7 and SWIFT."""
