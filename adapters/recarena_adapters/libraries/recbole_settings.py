"""The keys that `config` may have, listed here so that they can be checked without RecBole.

RecBole ignores a key that it does not read. Its settings for the data, the split, the seed, the
device and evaluation are excluded, because the harness sets them.
"""

TRAINING_KEYS = (
    "clip_grad_norm", "enable_amp", "enable_scaler", "epochs", "learner", "learning_rate",
    "reproducibility", "rm_dup_inter", "shuffle", "train_batch_size", "transform", "weight_decay",
    "worker", "train_neg_sample_args.alpha", "train_neg_sample_args.candidate_num",
    "train_neg_sample_args.distribution", "train_neg_sample_args.dynamic",
    "train_neg_sample_args.sample_num",
)  # fmt: skip
LOGGING_KEYS = (
    "checkpoint_dir", "log_wandb", "loss_decimal_place", "show_progress", "state", "wandb_project",
)  # fmt: skip
MODEL_KEYS = {
    "ADMMSLIM": "alpha center_columns k lambda1 lambda2 positive_only rho",
    "BERT4Rec": (
        "attn_dropout_prob ft_ratio hidden_act hidden_dropout_prob hidden_size "
        "initializer_range inner_size layer_norm_eps loss_type mask_ratio n_heads n_layers"
    ),
    "BPR": "embedding_size",
    "Caser": "dropout_prob embedding_size loss_type nh nv reg_weight",
    "CDAE": (
        "corruption_ratio embedding_size hid_activation loss_type out_activation reg_weight_1 "
        "reg_weight_2"
    ),
    "ConvNCF": (
        "cnn_channels cnn_kernels cnn_strides dropout_prob embedding_size pre_model_path "
        "reg_weights train_method"
    ),
    "CORE": (
        "attn_dropout_prob dnn_type embedding_size hidden_act hidden_dropout_prob "
        "initializer_range inner_size item_dropout layer_norm_eps loss_type n_heads n_layers "
        "sess_dropout temperature"
    ),
    "DGCF": "cor_weight embedding_size n_factors n_iterations n_layers reg_weight",
    "DiffRec": (
        "beta_fixed dims_dnn embedding_size history_num_per_term mean_type mlp_act_func "
        "noise_max noise_min noise_scale noise_schedule norm reweight sampling_noise "
        "sampling_steps steps time-aware w_max w_min"
    ),
    "DMF": (
        "inter_matrix_type item_embedding_size item_hidden_size_list user_embedding_size "
        "user_hidden_size_list"
    ),
    "EASE": "reg_weight",
    "ENMF": "dropout_prob embedding_size negative_weight reg_weight",
    "FEARec": (
        "attn_dropout_prob contrast dual_domain fredom fredom_type global_ratio hidden_act "
        "hidden_dropout_prob hidden_size initializer_range inner_size layer_norm_eps lmd "
        "lmd_sem loss_type n_heads n_layers sim spatial_ratio std tau topk_factor use_filter"
    ),
    "FISM": "alpha embedding_size reg_weights split_to",
    "FOSSIL": "alpha embedding_size loss_type order_len reg_weight",
    "FPMC": "embedding_size loss_type",
    "GCMC": (
        "accum class_num dropout_prob embedding_size gcn_output_dim num_basis_functions "
        "sparse_feature"
    ),
    "GCSAN": (
        "attn_dropout_prob hidden_act hidden_dropout_prob hidden_size initializer_range "
        "inner_size layer_norm_eps loss_type n_heads n_layers reg_weight step weight"
    ),
    "GRU4Rec": "dropout_prob embedding_size hidden_size loss_type num_layers",
    "HGN": "embedding_size loss_type pooling_type reg_weight",
    "HRM": (
        "dropout_prob embedding_size high_order loss_type pooling_type_layer_1 "
        "pooling_type_layer_2 reg_weight"
    ),
    "ItemKNN": "k knn_method shrink",
    "LightGCN": "embedding_size n_layers reg_weight require_pow",
    "LightSANs": (
        "attn_dropout_prob hidden_act hidden_dropout_prob hidden_size initializer_range "
        "inner_size k_interests layer_norm_eps loss_type n_heads n_layers"
    ),
    "LINE": "embedding_size order second_order_loss_weight",
    "MacridVAE": (
        "anneal_cap dropout_prob embedding_size encoder_hidden_size kfac nogb reg_weights std "
        "tau total_anneal_steps"
    ),
    "MultiDAE": "dropout_prob latent_dimension mlp_hidden_size",
    "MultiVAE": "anneal_cap dropout_prob latent_dimension mlp_hidden_size total_anneal_steps",
    "NAIS": "algorithm alpha beta embedding_size pretrain_path reg_weights split_to weight_size",
    "NARM": "dropout_probs embedding_size hidden_size loss_type n_layers",
    "NCEPLRec": "beta rank reg_weight",
    "NeuMF": (
        "dropout_prob mf_embedding_size mf_pretrain_path mf_train mlp_embedding_size "
        "mlp_hidden_size mlp_pretrain_path mlp_train use_pretrain"
    ),
    "NextItNet": "block_num dilations embedding_size kernel_size loss_type reg_weight",
    "NGCF": "embedding_size hidden_size_list message_dropout node_dropout reg_weight",
    "NNCF": (
        "conv_kernel_size dropout mlp_hidden_size neigh_embedding_size neigh_info_method "
        "neigh_num num_conv_kernel pool_kernel_size resolution ui_embedding_size"
    ),
    "NPE": "dropout_prob embedding_size loss_type",
    "Pop": "",
    "RecVAE": (
        "beta dropout_prob gamma hidden_dimension latent_dimension mixture_weights n_dec_epochs "
        "n_enc_epochs"
    ),
    "RepeatNet": "dropout_prob embedding_size hidden_size joint_train",
    "SASRec": (
        "attn_dropout_prob hidden_act hidden_dropout_prob hidden_size initializer_range "
        "inner_size layer_norm_eps loss_type n_heads n_layers"
    ),
    "SGL": "drop_ratio embedding_size n_layers reg_weight ssl_tau ssl_weight type",
    "SHAN": "embedding_size loss_type reg_weight short_item_length",
    "SimpleX": (
        "aggregator dropout_prob embedding_size gamma history_len margin negative_weight "
        "reg_weight require_pow"
    ),
    "SINE": (
        "embedding_size interest_size layer_norm_eps loss_type prototype_size reg_loss_ratio "
        "tau_ratio"
    ),
    "SLIMElastic": "alpha hide_item l1_ratio positive_only",
    "SpectralCF": "embedding_size n_layers reg_weight",
    "SRGNN": "embedding_size loss_type step",
    "STAMP": "embedding_size loss_type",
    "TransRec": "embedding_size",
}


def list_config_keys(model_name: str, is_sequential: bool) -> list[str]:
    keys = [*MODEL_KEYS[model_name].split(), *TRAINING_KEYS, *LOGGING_KEYS]
    if is_sequential:
        keys.append("MAX_ITEM_LIST_LENGTH")
    return keys
