/* The adapters: QP0, QP1, UD and RC, for the kernel and for programs. */
#include "vib.h"

#include <asm/unaligned.h>
#include <linux/module.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_umem.h>

enum { SGES = 8, MAX_INLINE = 512, GROUPS = 64, KERNEL_KEY = 0x7fffff00 };

DEFINE_SPINLOCK(fabric_lock);
struct host* hosts[MAX_HOSTS];
int host_count = 4;
module_param_named(hosts, host_count, int, 0444);
static bool requires_grh; /* host 0 does, as an SR-IOV function would */
module_param(requires_grh, bool, 0444);
/* The SA requests that each host has put on the wire, resends included. */
static unsigned int sa_requests[MAX_HOSTS], path_queries[MAX_HOSTS], joins[MAX_HOSTS], leaves[MAX_HOSTS];
module_param_array(sa_requests, uint, NULL, 0444);
module_param_array(path_queries, uint, NULL, 0444);
module_param_array(joins, uint, NULL, 0444);
module_param_array(leaves, uint, NULL, 0444);
static bool trace; /* log each SA request */
module_param(trace, bool, 0644);

struct context {
    struct ib_ucontext ib;
};
struct pd {
    struct ib_pd ib;
};
struct ah {
    struct ib_ah ib;
    struct rdma_ah_attr attr;
};
struct mr {
    struct ib_mr ib;
    struct ib_umem* umem;
    u32 count, room;
    u64 pages[];
};
struct cq {
    struct ib_cq ib;
    struct list_head done;
    int armed;
    struct tasklet_struct notifier;
};
struct srq {
    struct ib_srq ib;
    struct list_head receives;
};
struct qp {
    struct ib_qp ib;
    struct list_head link, sends, receives;
    struct ib_qp_attr attr;
    bool signals_all;
    union ib_gid groups[GROUPS];
};

/* A work request, and then its completion. */
struct work {
    struct list_head link;
    struct ib_wc wc;
    struct ib_sge sges[SGES], remote;
    struct ib_send_wr wr;
    struct rdma_ah_attr to;
    u32 qpn, qkey;
    u8 copy[];
};

#define OURS(type, object) container_of(object, struct type, ib)

static DEFINE_XARRAY_FLAGS(mrs, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_IRQ);
static struct device* parent;

/* Memory. With no DMA device, the kernel's DMA addresses are virtual ones. */

static void* locate(const struct ib_sge* sge, int count, u64 offset, u32* length)
{
    struct mr* mr;

    for (; count && offset >= sge->length; count--)
        offset -= sge++->length;
    if (!count)
        return NULL;
    *length = min_t(u64, *length, sge->length - offset);
    offset += sge->addr;
    if (sge->lkey == KERNEL_KEY)
        return (void*)offset;
    mr = xa_load(&mrs, sge->lkey >> 8);
    if (!mr || offset < mr->ib.iova || offset + *length > mr->ib.iova + mr->ib.length)
        return NULL;
    offset -= mr->ib.iova & PAGE_MASK;
    *length = min_t(u32, *length, PAGE_SIZE - offset_in_page(offset));
    return (void*)mr->pages[offset >> PAGE_SHIFT] + offset_in_page(offset);
}

static bool copy(const struct ib_sge* to, int to_count, u32 skip, const struct ib_sge* from, int from_count, u32 length)
{
    for (u32 done = 0, step; (step = length - done); done += step) {
        void *source = locate(from, from_count, done, &step), *target = locate(to, to_count, skip + done, &step);

        if (!source || !target)
            return false;
        memmove(target, source, step);
    }
    return true;
}

#define BUFFER(address, size) (&(struct ib_sge){(u64)(address), size, KERNEL_KEY})

static struct mr* new_mr(u32 room)
{
    struct mr* mr = kvzalloc(struct_size(mr, pages, room), GFP_KERNEL);
    u32 id;

    if (!mr || xa_alloc_irq(&mrs, &id, mr, XA_LIMIT(1, 0xfffff), GFP_KERNEL)) {
        kvfree(mr);
        return NULL;
    }
    mr->room = room;
    mr->ib.lkey = mr->ib.rkey = id << 8;
    return mr;
}

static int add_page(struct ib_mr* ib, u64 address)
{
    struct mr* mr = OURS(mr, ib);

    if (mr->count == mr->room)
        return -ENOMEM;
    mr->pages[mr->count++] = address;
    return 0;
}

static struct ib_mr* alloc_mr(struct ib_pd* pd, enum ib_mr_type type, u32 pages)
{
    struct mr* mr = new_mr(pages);

    return mr ? &mr->ib : ERR_PTR(-ENOMEM);
}

static int map_mr_sg(struct ib_mr* mr, struct scatterlist* list, int count, unsigned int* offset)
{
    OURS(mr, mr)->count = 0;
    return ib_sg_to_pages(mr, list, count, offset, add_page);
}

static struct ib_mr* get_dma_mr(struct ib_pd* pd, int access)
{
    return alloc_mr(pd, IB_MR_TYPE_DMA, 0); /* maps nothing: the kernel's users take local_dma_lkey */
}

static struct ib_mr* reg_user_mr(struct ib_pd* pd, u64 start, u64 length, u64 iova, int access, struct ib_udata* udata)
{
    struct ib_umem* umem = ib_umem_get(pd->device, start, length, access);
    struct sg_page_iter page;
    struct mr* mr;

    if (IS_ERR(umem))
        return ERR_CAST(umem);
    mr = new_mr(ib_umem_num_pages(umem));
    if (!mr) {
        ib_umem_release(umem);
        return ERR_PTR(-ENOMEM);
    }
    for_each_sgtable_page(&umem->sgt_append.sgt, &page, 0)
        add_page(&mr->ib, (u64)page_address(sg_page_iter_page(&page)));
    mr->umem = umem;
    mr->ib.iova = iova;
    mr->ib.length = length;
    return &mr->ib;
}

static int dereg_mr(struct ib_mr* mr, struct ib_udata* udata)
{
    spin_lock_irq(&fabric_lock);
    xa_lock(&mrs);
    __xa_erase(&mrs, mr->lkey >> 8);
    xa_unlock(&mrs);
    spin_unlock_irq(&fabric_lock);
    ib_umem_release(OURS(mr, mr)->umem);
    kvfree(OURS(mr, mr));
    return 0;
}

/* Completions. */

static void discard(struct list_head* list, struct ib_qp* only)
{
    struct work *work, *next;

    list_for_each_entry_safe(work, next, list, link) if (!only || work->wc.qp == only)
    {
        list_del(&work->link);
        kfree(work);
    }
}

static void complete_work(struct ib_cq* ib, struct work* work, enum ib_wc_status status, bool solicited)
{
    struct cq* cq = OURS(cq, ib);

    work->wc.status = status;
    list_move_tail(&work->link, &cq->done);
    if (cq->armed & IB_CQ_NEXT_COMP || (cq->armed && (solicited || status))) {
        cq->armed = 0;
        tasklet_schedule(&cq->notifier); /* not from here: the handler may post */
    }
}

static void notify(struct tasklet_struct* notifier)
{
    struct cq* cq = from_tasklet(cq, notifier, notifier);

    if (cq->ib.comp_handler)
        cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
}

static int create_cq(struct ib_cq* cq, const struct ib_cq_init_attr* attr, struct ib_udata* udata)
{
    cq->cqe = (int)attr->cqe;
    INIT_LIST_HEAD(&OURS(cq, cq)->done);
    tasklet_setup(&OURS(cq, cq)->notifier, notify);
    return 0;
}

static int destroy_cq(struct ib_cq* cq, struct ib_udata* udata)
{
    tasklet_kill(&OURS(cq, cq)->notifier);
    discard(&OURS(cq, cq)->done, NULL);
    return 0;
}

static int poll_cq(struct ib_cq* cq, int max, struct ib_wc* wc)
{
    struct work* work;
    unsigned long irq;
    int count = 0;

    spin_lock_irqsave(&fabric_lock, irq);
    while (count < max && (work = list_first_entry_or_null(&OURS(cq, cq)->done, struct work, link))) {
        wc[count++] = work->wc;
        list_del(&work->link);
        kfree(work);
    }
    spin_unlock_irqrestore(&fabric_lock, irq);
    return count;
}

static int req_notify_cq(struct ib_cq* cq, enum ib_cq_notify_flags flags)
{
    unsigned long irq;
    bool missed;

    spin_lock_irqsave(&fabric_lock, irq);
    OURS(cq, cq)->armed |= flags & IB_CQ_SOLICITED_MASK;
    missed = flags & IB_CQ_REPORT_MISSED_EVENTS && !list_empty(&OURS(cq, cq)->done);
    spin_unlock_irqrestore(&fabric_lock, irq);
    return missed;
}

/* Delivery. */

static struct work* next_receive(struct qp* qp)
{
    if (qp->attr.qp_state < IB_QPS_RTR || qp->attr.qp_state == IB_QPS_ERR)
        return NULL;
    return list_first_entry_or_null(qp->ib.srq ? &OURS(srq, qp->ib.srq)->receives : &qp->receives, struct work, link);
}

/* Completes `receive` with what `send` says, after `skip` bytes of header and `length` of data. */
static void received(struct qp* qp, struct work* receive, struct work* send, u32 skip, u32 length)
{
    bool fits = copy(receive->sges, receive->wr.num_sge, skip, send->sges, send->wr.num_sge, length);

    receive->wc.qp = &qp->ib;
    receive->wc.byte_len = skip + send->wc.byte_len;
    receive->wc.ex.imm_data = send->wr.ex.imm_data;
    if (send->wr.opcode == IB_WR_SEND_WITH_INV)
        receive->wc.wc_flags |= IB_WC_WITH_INVALIDATE;
    else if (send->wr.opcode != IB_WR_SEND)
        receive->wc.wc_flags |= IB_WC_WITH_IMM;
    complete_work(qp->ib.recv_cq, receive, fits ? IB_WC_SUCCESS : IB_WC_LOC_LEN_ERR,
                  send->wr.send_flags & IB_SEND_SOLICITED);
}

static struct qp* find_qp(struct host* host, u32 qpn)
{
    struct qp* qp;

    list_for_each_entry(qp, &host->qps, link) if (qp->ib.qp_num == qpn) return qp;
    return NULL;
}

static int find_group(struct qp* qp, const union ib_gid* gid)
{
    for (int i = 0; i < GROUPS; i++)
        if (!memcmp(&qp->groups[i], gid, sizeof(*gid)))
            return i;
    return -1;
}

/* The index under which a QP takes a packet with this P_Key, or -1. */
static int match_pkey(struct qp* qp, __be16 sent)
{
    for (int i = 0; i < PKEYS; i++) {
        u16 ours = be16_to_cpu(host_of(qp->ib.device)->port.pkeys[i]), theirs = be16_to_cpu(sent);

        if ((qp->ib.qp_type == IB_QPT_GSI || i == qp->attr.pkey_index) && !((ours ^ theirs) & 0x7fff) &&
            (ours | theirs) >> 15)
            return i;
    }
    return -1;
}

void deliver_smp(struct host* to, u16 slid, struct ib_smp* smp)
{
    struct work send = {
        .sges = {*BUFFER(smp, sizeof(*smp))}, .wr = {.num_sge = 1, .opcode = IB_WR_SEND}, .wc.byte_len = sizeof(*smp)};
    struct qp* qp = find_qp(to, 0);
    struct work* receive = qp ? next_receive(qp) : NULL;

    if (receive) {
        receive->wc.slid = slid;
        received(qp, receive, &send, sizeof(struct ib_grh), sizeof(*smp));
    }
}

static void count_sa_request(struct host* from, const u8* mad)
{
    const struct ib_mad_hdr* header = (void*)mad;
    bool is_path = header->attr_id == cpu_to_be16(IB_SA_ATTR_PATH_REC);
    bool is_member = header->attr_id == cpu_to_be16(IB_SA_ATTR_MC_MEMBER_REC);
    bool is_ack = mad[26] & 1 && mad[25] != IB_MGMT_RMPP_TYPE_DATA;

    if (header->mgmt_class != IB_MGMT_CLASS_SUBN_ADM || header->method & IB_MGMT_METHOD_RESP || is_ack)
        return;
    sa_requests[from->index]++;
    path_queries[from->index] += is_path;
    joins[from->index] += is_member && header->method == IB_MGMT_METHOD_SET;
    leaves[from->index] += is_member && header->method == IB_SA_METHOD_DELETE;
    if (trace)
        pr_info("vib%d: agent %llu method %#x attribute %#x mask %#llx service %#llx gid %pI6c\n", from->index,
                be64_to_cpu(header->tid) >> 32, header->method, be16_to_cpu(header->attr_id),
                get_unaligned_be64(mad + 48), is_path ? get_unaligned_be64(mad + 56) : 0, mad + (is_path ? 64 : 56));
}

static void send_datagram(struct qp* sender, struct work* send)
{
    struct host* from = host_of(sender->ib.device);
    u16 dlid = send->to.ib.dlid,
        slid = lid_of(&from->port) | (send->to.ib.src_path_bits & (BIT(lmc_of(&from->port)) - 1));
    __be16 pkey = from->port.pkeys[send->wc.pkey_index % PKEYS];
    unsigned long targets = subnet_route(from, dlid), index;
    struct ib_grh grh = {.version_tclass_flow = cpu_to_be32(6 << 28),
                         .next_hdr = 0x1b,
                         .dgid = send->to.grh.dgid,
                         .sgid.global = {from->port.info.gid_prefix, guid_of(from)}};
    struct ib_smp mad;
    struct work* receive;
    struct qp* qp;

    if (sender->ib.qp_num <= 1 && !copy(BUFFER(&mad, sizeof(mad)), 1, 0, send->sges, send->wr.num_sge, sizeof(mad)))
        return;
    if (sender->ib.qp_num == 0)
        return subnet_send_smp(from, dlid, &mad);
    if (sender->ib.qp_num == 1)
        count_sa_request(from, (u8*)&mad);
    for_each_set_bit(index, &targets, host_count) list_for_each_entry(qp, &hosts[index]->qps, link)
    {
        if (qp->ib.qp_type == IB_QPT_RC ||
            (dlid >= 0xc000 ? find_group(qp, &grh.dgid) < 0 : qp->ib.qp_num != send->qpn))
            continue;
        if (qp->attr.qkey != send->qkey || match_pkey(qp, pkey) < 0 || !(receive = next_receive(qp)))
            continue;
        receive->wc.src_qp = sender->ib.qp_num;
        receive->wc.slid = slid;
        receive->wc.sl = send->to.sl;
        receive->wc.pkey_index = match_pkey(qp, pkey);
        receive->wc.dlid_path_bits = dlid & (BIT(lmc_of(&hosts[index]->port)) - 1);
        if (send->to.ah_flags & IB_AH_GRH) {
            receive->wc.wc_flags = IB_WC_GRH;
            copy(receive->sges, receive->wr.num_sge, 0, BUFFER(&grh, sizeof(grh)), 1, sizeof(grh));
        }
        received(qp, receive, send, sizeof(grh), send->wc.byte_len);
    }
}

/* A completion status, or -EAGAIN while the peer is not ready. */
static int send_connected(struct qp* sender, struct work* send)
{
    unsigned long target = subnet_route(host_of(sender->ib.device), sender->attr.ah_attr.ib.dlid);
    struct qp* peer = target ? find_qp(hosts[__ffs(target)], sender->attr.dest_qp_num) : NULL;
    enum ib_wr_opcode opcode = send->wr.opcode;
    bool writes = opcode == IB_WR_RDMA_WRITE || opcode == IB_WR_RDMA_WRITE_WITH_IMM;
    u32 length = send->wc.byte_len;
    struct work* receive;

    if (opcode == IB_WR_REG_MR || opcode == IB_WR_LOCAL_INV)
        return IB_WC_SUCCESS;
    if (!peer || peer->attr.qp_state == IB_QPS_ERR)
        return IB_WC_RETRY_EXC_ERR;
    if (opcode == IB_WR_RDMA_READ)
        return copy(send->sges, send->wr.num_sge, 0, &send->remote, 1, length) ? IB_WC_SUCCESS : IB_WC_REM_ACCESS_ERR;
    receive = next_receive(peer);
    if (!receive && opcode != IB_WR_RDMA_WRITE)
        return -EAGAIN;
    if (writes && !copy(&send->remote, 1, 0, send->sges, send->wr.num_sge, length))
        return IB_WC_REM_ACCESS_ERR;
    if (opcode != IB_WR_RDMA_WRITE) {
        receive->wc.opcode = writes ? IB_WC_RECV_RDMA_WITH_IMM : IB_WC_RECV;
        received(peer, receive, send, 0, writes ? 0 : length);
    }
    return IB_WC_SUCCESS;
}

static void advance(struct qp* qp)
{
    struct work *work, *next;

    list_for_each_entry_safe(work, next, &qp->sends, link)
    {
        int status = IB_WC_SUCCESS;

        if (qp->attr.qp_state == IB_QPS_ERR)
            status = IB_WC_WR_FLUSH_ERR;
        else if (qp->ib.qp_type == IB_QPT_RC)
            status = send_connected(qp, work);
        else
            send_datagram(qp, work);
        if (status == -EAGAIN)
            return;
        if (status)
            qp->attr.qp_state = IB_QPS_ERR;
        if (status || qp->signals_all || work->wr.send_flags & IB_SEND_SIGNALED) {
            complete_work(qp->ib.send_cq, work, status, false);
        } else {
            list_del(&work->link);
            kfree(work);
        }
    }
    if (qp->attr.qp_state == IB_QPS_ERR)
        list_for_each_entry_safe(work, next, &qp->receives, link)
            complete_work(qp->ib.recv_cq, work, IB_WC_WR_FLUSH_ERR, false);
}

static void advance_all(void)
{
    struct qp* qp;

    for (int i = 0; i < host_count; i++)
        list_for_each_entry(qp, &hosts[i]->qps, link) advance(qp);
}

/* Posting. */

static struct work* new_work(struct ib_qp* qp, u64 id, const struct ib_sge* sges, int count, size_t extra)
{
    struct work* work = count <= SGES ? kzalloc(sizeof(*work) + extra, GFP_ATOMIC) : NULL;

    if (work) {
        work->wc = (struct ib_wc){.wr_id = id, .qp = qp, .opcode = IB_WC_RECV, .port_num = 1};
        for (; work->wr.num_sge < count; sges++) {
            work->sges[work->wr.num_sge++] = *sges;
            work->wc.byte_len += sges->length;
        }
    }
    return work;
}

static void enqueue(struct work* work, struct list_head* queue)
{
    unsigned long irq;

    spin_lock_irqsave(&fabric_lock, irq);
    list_add_tail(&work->link, queue);
    advance_all();
    spin_unlock_irqrestore(&fabric_lock, irq);
}

static bool take_inline(struct work* work)
{
    u8* end = work->copy;

    for (struct ib_sge* sge = work->sges; sge < work->sges + work->wr.num_sge; end += sge++->length)
        if (end + sge->length > work->copy + MAX_INLINE || copy_from_user(end, u64_to_user_ptr(sge->addr), sge->length))
            return false;
    work->sges[0] = *BUFFER(work->copy, work->wc.byte_len);
    work->wr.num_sge = 1;
    return true;
}

static int post_send(struct ib_qp* ib, const struct ib_send_wr* wr, const struct ib_send_wr** bad)
{
    struct qp* qp = OURS(qp, ib);

    for (; (*bad = wr); wr = wr->next) {
        bool is_inline = ib->uobject && wr->send_flags & IB_SEND_INLINE;
        struct work* work = new_work(ib, wr->wr_id, wr->sg_list, wr->num_sge, is_inline ? MAX_INLINE : 0);
        int opcode = -1;

        if (!work)
            return -ENOMEM;
        work->wr = *wr;
        switch (wr->opcode) {
        case IB_WR_SEND:
        case IB_WR_SEND_WITH_IMM:
        case IB_WR_SEND_WITH_INV:
            opcode = IB_WC_SEND;
            break;
        case IB_WR_RDMA_WRITE:
        case IB_WR_RDMA_WRITE_WITH_IMM:
        case IB_WR_RDMA_READ:
            opcode = wr->opcode == IB_WR_RDMA_READ ? IB_WC_RDMA_READ : IB_WC_RDMA_WRITE;
            work->remote = (struct ib_sge){rdma_wr(wr)->remote_addr, work->wc.byte_len, rdma_wr(wr)->rkey};
            break;
        case IB_WR_REG_MR:
        case IB_WR_LOCAL_INV:
            opcode = wr->opcode == IB_WR_REG_MR ? IB_WC_REG_MR : IB_WC_LOCAL_INV;
            break;
        default:
            break;
        }
        if (opcode < 0 || (is_inline && !take_inline(work))) {
            kfree(work);
            return -EINVAL;
        }
        work->wc.opcode = opcode;
        if (ib->qp_type != IB_QPT_RC && opcode == IB_WC_SEND) {
            work->to = OURS(ah, ud_wr(wr)->ah)->attr;
            work->qpn = ud_wr(wr)->remote_qpn;
            work->qkey = ud_wr(wr)->remote_qkey >> 31 ? qp->attr.qkey : ud_wr(wr)->remote_qkey;
            work->wc.pkey_index = ib->qp_type == IB_QPT_GSI ? ud_wr(wr)->pkey_index : qp->attr.pkey_index;
        }
        enqueue(work, &qp->sends);
    }
    return 0;
}

static int post_receives(struct ib_qp* qp, struct list_head* queue, const struct ib_recv_wr* wr,
                         const struct ib_recv_wr** bad)
{
    for (; (*bad = wr); wr = wr->next) {
        struct work* work = new_work(qp, wr->wr_id, wr->sg_list, wr->num_sge, 0);

        if (!work)
            return -ENOMEM;
        enqueue(work, queue);
    }
    return 0;
}

static int post_recv(struct ib_qp* qp, const struct ib_recv_wr* wr, const struct ib_recv_wr** bad)
{
    return post_receives(qp, &OURS(qp, qp)->receives, wr, bad);
}

static int post_srq_recv(struct ib_srq* srq, const struct ib_recv_wr* wr, const struct ib_recv_wr** bad)
{
    return post_receives(NULL, &OURS(srq, srq)->receives, wr, bad);
}

/* Queues and addresses. */

static int create_srq(struct ib_srq* srq, struct ib_srq_init_attr* attr, struct ib_udata* udata)
{
    INIT_LIST_HEAD(&OURS(srq, srq)->receives);
    return attr->srq_type == IB_SRQT_BASIC ? 0 : -EOPNOTSUPP;
}

static int destroy_srq(struct ib_srq* srq, struct ib_udata* udata)
{
    discard(&OURS(srq, srq)->receives, NULL);
    return 0;
}

static int create_qp(struct ib_qp* ib, struct ib_qp_init_attr* attr, struct ib_udata* udata)
{
    static u32 last_qpn = 1;
    struct qp* qp = OURS(qp, ib);

    if (attr->qp_type > IB_QPT_UD || attr->qp_type == IB_QPT_UC || attr->create_flags)
        return -EOPNOTSUPP;
    attr->cap.max_inline_data = udata ? MAX_INLINE : 0;
    qp->attr.cap = attr->cap;
    qp->signals_all = attr->sq_sig_type == IB_SIGNAL_ALL_WR;
    INIT_LIST_HEAD(&qp->sends);
    INIT_LIST_HEAD(&qp->receives);
    spin_lock_irq(&fabric_lock);
    ib->qp_num = attr->qp_type <= IB_QPT_GSI ? attr->qp_type : ++last_qpn;
    list_add_tail(&qp->link, &host_of(ib->device)->qps);
    spin_unlock_irq(&fabric_lock);
    return 0;
}

static int modify_qp(struct ib_qp* ib, struct ib_qp_attr* attr, int mask, struct ib_udata* udata)
{
    struct qp* qp = OURS(qp, ib);

    spin_lock_irq(&fabric_lock);
    if (mask & IB_QP_STATE)
        qp->attr.qp_state = attr->qp_state;
    if (mask & IB_QP_PKEY_INDEX)
        qp->attr.pkey_index = attr->pkey_index;
    if (mask & IB_QP_QKEY)
        qp->attr.qkey = attr->qkey;
    if (mask & IB_QP_AV)
        qp->attr.ah_attr = attr->ah_attr;
    if (mask & IB_QP_DEST_QPN)
        qp->attr.dest_qp_num = attr->dest_qp_num;
    if (qp->attr.qp_state == IB_QPS_RESET) {
        discard(&qp->sends, NULL);
        discard(&qp->receives, NULL);
    }
    advance_all();
    spin_unlock_irq(&fabric_lock);
    if (mask & IB_QP_STATE && attr->qp_state == IB_QPS_ERR && ib->srq && ib->event_handler)
        ib->event_handler(
            &(struct ib_event){.device = ib->device, .element.qp = ib, .event = IB_EVENT_QP_LAST_WQE_REACHED},
            ib->qp_context);
    return 0;
}

static int query_qp(struct ib_qp* qp, struct ib_qp_attr* attr, int mask, struct ib_qp_init_attr* init)
{
    *attr = OURS(qp, qp)->attr;
    init->cap = attr->cap;
    return 0;
}

static int destroy_qp(struct ib_qp* ib, struct ib_udata* udata)
{
    struct qp* qp = OURS(qp, ib);

    spin_lock_irq(&fabric_lock);
    list_del(&qp->link);
    discard(&qp->sends, NULL);
    discard(&qp->receives, NULL);
    discard(&OURS(cq, ib->send_cq)->done, ib);
    discard(&OURS(cq, ib->recv_cq)->done, ib);
    spin_unlock_irq(&fabric_lock);
    return 0;
}

static int replace_group(struct qp* qp, const union ib_gid* old, const union ib_gid* new)
{
    int index;

    spin_lock_irq(&fabric_lock);
    index = find_group(qp, old);
    if (index >= 0)
        qp->groups[index] = *new;
    spin_unlock_irq(&fabric_lock);
    return index < 0 ? -EINVAL : 0;
}

static int attach_mcast(struct ib_qp* qp, union ib_gid* gid, u16 lid)
{
    return find_group(OURS(qp, qp), gid) >= 0 ? 0 : replace_group(OURS(qp, qp), &zgid, gid);
}

static int detach_mcast(struct ib_qp* qp, union ib_gid* gid, u16 lid)
{
    return replace_group(OURS(qp, qp), gid, &zgid);
}

static int create_ah(struct ib_ah* ah, struct rdma_ah_init_attr* attr, struct ib_udata* udata)
{
    OURS(ah, ah)->attr = *attr->ah_attr;
    return 0;
}

static int query_ah(struct ib_ah* ah, struct rdma_ah_attr* attr)
{
    *attr = OURS(ah, ah)->attr;
    attr->grh.sgid_attr = NULL;
    return 0;
}

static int destroy_ah(struct ib_ah* ah, u32 flags)
{
    return 0;
}
static int keep_pd(struct ib_pd* pd, struct ib_udata* udata)
{
    return 0;
}
static int alloc_ucontext(struct ib_ucontext* context, struct ib_udata* udata)
{
    return 0;
}
static void dealloc_ucontext(struct ib_ucontext* context) {}

/* The device and its port. */

static int query_device(struct ib_device* device, struct ib_device_attr* attr, struct ib_udata* udata)
{
    *attr = (struct ib_device_attr){
        .sys_image_guid = device->node_guid,
        .max_mr_size = -1,
        .page_size_cap = PAGE_SIZE,
        .device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS | IB_DEVICE_PORT_ACTIVE_EVENT,
        .kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
        .max_pkeys = PKEYS,
        .max_fast_reg_page_list_len = 256,
        .max_qp = 65536,
        .max_cq = 65536,
        .max_mr = 65536,
        .max_pd = 65536,
        .max_ah = 65536,
        .max_srq = 65536,
        .max_qp_wr = 16384,
        .max_srq_wr = 16384,
        .max_cqe = 1 << 20,
        .max_qp_rd_atom = 16,
        .max_qp_init_rd_atom = 16,
        .max_send_sge = SGES,
        .max_recv_sge = SGES,
        .max_sge_rd = SGES,
        .max_srq_sge = SGES,
        .max_mcast_grp = 1024,
        .max_mcast_qp_attach = GROUPS,
        .max_total_mcast_qp_attach = 65536,
    };
    return 0;
}

static int query_port(struct ib_device* device, u32 number, struct ib_port_attr* attr)
{
    struct port* port = &host_of(device)->port;

    *attr = (struct ib_port_attr){
        .state = state_of(port),
        .phys_state = port->info.portphysstate_linkdown >> 4,
        .lid = lid_of(port),
        .lmc = lmc_of(port),
        .subnet_prefix = be64_to_cpu(port->info.gid_prefix),
        .sm_lid = be16_to_cpu(port->info.sm_lid),
        .sm_sl = port->info.neighbormtu_mastersmsl & 15,
        .subnet_timeout = port->info.clientrereg_resv_subnetto & 31,
        .port_cap_flags = be32_to_cpu(port->info.cap_mask),
        .max_mtu = IB_MTU_4096,
        .active_mtu = IB_MTU_4096,
        .max_msg_sz = 1 << 30,
        .gid_tbl_len = 1,
        .pkey_tbl_len = PKEYS,
        .max_vl_num = 4,
        .active_width = IB_WIDTH_4X,
        .active_speed = IB_SPEED_QDR,
    };
    return 0;
}

static int modify_port(struct ib_device* device, u32 number, int mask, struct ib_port_modify* change)
{
    __be32* capabilities = &host_of(device)->port.info.cap_mask;

    *capabilities = (*capabilities | cpu_to_be32(change->set_port_cap_mask)) & ~cpu_to_be32(change->clr_port_cap_mask);
    return 0;
}

static int get_port_immutable(struct ib_device* device, u32 number, struct ib_port_immutable* port)
{
    *port = (struct ib_port_immutable){.pkey_tbl_len = PKEYS,
                                       .gid_tbl_len = 1,
                                       .max_mad_size = IB_MGMT_MAD_SIZE,
                                       .core_cap_flags = RDMA_CORE_PORT_IBA_IB};
    if (requires_grh && host_of(device)->index == 0)
        port->core_cap_flags |= RDMA_CORE_CAP_IB_GRH_REQUIRED;
    return 0;
}

static int query_gid(struct ib_device* device, u32 number, int index, union ib_gid* gid)
{
    *gid = (union ib_gid){.global = {host_of(device)->port.info.gid_prefix, device->node_guid}};
    return 0;
}

static int query_pkey(struct ib_device* device, u32 number, u16 index, u16* pkey)
{
    if (index >= PKEYS)
        return -EINVAL;
    *pkey = be16_to_cpu(host_of(device)->port.pkeys[index]);
    return 0;
}

static const struct ib_device_ops operations = {
    /* At ABI 1, rdma-core's stock provider for this driver passes every verb to the kernel. */
    .owner = THIS_MODULE,
    .driver_id = RDMA_DRIVER_QIB,
    .uverbs_abi_ver = 1,

    .query_device = query_device,
    .query_port = query_port,
    .modify_port = modify_port,
    .query_gid = query_gid,
    .query_pkey = query_pkey,
    .get_port_immutable = get_port_immutable,
    .process_mad = subnet_process_mad,
    .alloc_ucontext = alloc_ucontext,
    .dealloc_ucontext = dealloc_ucontext,
    .alloc_pd = keep_pd,
    .dealloc_pd = keep_pd,
    .disassociate_ucontext = dealloc_ucontext, /* lets rmmod pull the adapters from under programs */
    .create_ah = create_ah,
    .create_user_ah = create_ah,
    .query_ah = query_ah,
    .destroy_ah = destroy_ah,
    .get_dma_mr = get_dma_mr,
    .reg_user_mr = reg_user_mr,
    .alloc_mr = alloc_mr,
    .map_mr_sg = map_mr_sg,
    .dereg_mr = dereg_mr,
    .create_cq = create_cq,
    .destroy_cq = destroy_cq,
    .poll_cq = poll_cq,
    .req_notify_cq = req_notify_cq,
    .create_srq = create_srq,
    .destroy_srq = destroy_srq,
    .post_srq_recv = post_srq_recv,
    .create_qp = create_qp,
    .modify_qp = modify_qp,
    .query_qp = query_qp,
    .destroy_qp = destroy_qp,
    .post_send = post_send,
    .post_recv = post_recv,
    .attach_mcast = attach_mcast,
    .detach_mcast = detach_mcast,

    INIT_RDMA_OBJ_SIZE(ib_ucontext, context, ib),
    INIT_RDMA_OBJ_SIZE(ib_pd, pd, ib),
    INIT_RDMA_OBJ_SIZE(ib_ah, ah, ib),
    INIT_RDMA_OBJ_SIZE(ib_cq, cq, ib),
    INIT_RDMA_OBJ_SIZE(ib_srq, srq, ib),
    INIT_RDMA_OBJ_SIZE(ib_qp, qp, ib),
};

static void stop(void)
{
    /* The SM's adapter is the last, and must go last, or IPoIB's leaves time out. */
    for (int i = 0; i < host_count; i++)
        if (hosts[i] && hosts[i]->registered) {
            spin_lock_irq(&fabric_lock);
            hosts[i]->registered = false;
            spin_unlock_irq(&fabric_lock);
            ib_unregister_device(&hosts[i]->ib);
        }
    for (int i = 0; i < host_count; i++)
        if (hosts[i])
            ib_dealloc_device(&hosts[i]->ib);
    root_device_unregister(parent);
}

static int start(void)
{
    int error = 0;

    if (host_count < 1 || host_count > MAX_HOSTS)
        return -EINVAL;
    parent = root_device_register("vib");
    if (IS_ERR(parent))
        return (int)PTR_ERR(parent);
    for (int i = 0; i < host_count; i++) {
        struct host* host = hosts[i] = ib_alloc_device(host, ib);

        if (!host) {
            stop();
            return -ENOMEM;
        }
        host->index = i;
        INIT_LIST_HEAD(&host->qps);
        snprintf(host->ib.node_desc, sizeof(host->ib.node_desc), "node%d vib%d", i, i);
        host->ib.dev.parent = parent;
        host->ib.node_type = RDMA_NODE_IB_CA;
        host->ib.node_guid = guid_of(host);
        host->ib.phys_port_cnt = host->ib.num_comp_vectors = 1;
        host->ib.local_dma_lkey = KERNEL_KEY;
        host->ib.uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) | BIT_ULL(IB_USER_VERBS_CMD_POST_RECV) |
                                    BIT_ULL(IB_USER_VERBS_CMD_POST_SRQ_RECV) | BIT_ULL(IB_USER_VERBS_CMD_POLL_CQ) |
                                    BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
        ib_set_device_ops(&host->ib, &operations);
    }
    subnet_init();
    for (int i = 0; i < host_count && !error; i++) {
        error = ib_register_device(&hosts[i]->ib, "vib%d", NULL);
        hosts[i]->registered = !error;
    }
    if (error)
        stop();
    return error;
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("Virtual InfiniBand for sacache's tests");
/* The kernel lets no module without this tag use its RDMA core. */
MODULE_LICENSE("Dual MIT/GPL");
