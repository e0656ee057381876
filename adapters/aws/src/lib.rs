//! The AWS provider: EC2, SQS, SSM, IAM and Pricing, behind the cloud port.
